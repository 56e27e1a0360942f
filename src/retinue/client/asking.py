from retinue.client.inspecting import Inspecting


class Asking(Inspecting):
    pass
