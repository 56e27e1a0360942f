"""Images in a task's conversation."""

from office import picture, scan
from playwright.sync_api import expect

from retinue.storage.masking import Masker
from retinue.testing import Call
from retinue.types.config import MaskConfig
from retinue.types.inline import InlineFile

TEAM = "agents: [{name: a, tools: [read]}]\nsteps: [{id: s, agent: a, prompt: Look., attach: a.png}]"


def test_attached_and_read_images_are_drawn(lab, visit):
    lab.model.script = lambda ask: Call("read", path="b.pdf") if ask.turn == 1 else "seen"
    run = lab.run(lab.team(TEAM), files={"a.png": picture(), "b.pdf": scan(2)})
    page = visit(f"/runs/{run.run_id}?task=s", role="viewer")
    images = page.get_by_role("img", name="An image in the record")
    expect(images).to_have_count(3)
    expect(images.first).to_have_js_property("naturalWidth", 640)
    assert "iVBOR" not in page.inner_text("main")
    small = images.last.bounding_box()["height"]
    images.last.click()
    assert images.last.bounding_box()["height"] > small


def test_masking_leaves_an_image_alone_or_hides_it_whole():
    image = InlineFile.of(picture(), "image/png").as_json()
    value = [image | {"by": "ada@example.org"}]
    assert Masker(MaskConfig(patterns=["AAAA"])).value(value) == [image | {"by": "[email]"}]
    assert Masker(MaskConfig(images=True)).value(value)[0].startswith("[image/png, ")
    assert Masker(MaskConfig()).value(image | {"data": "ada@example.org"})["data"] == "[email]"
