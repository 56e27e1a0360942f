from retinue.client.inspecting import Inspecting


class Keeping(Inspecting):
    pass
