"""Makes an image fit to be sent: upright, in a format that every provider takes, and no larger than is of use."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING

from retinue.formats.pages import Parts, paged
from retinue.types.content import image_type
from retinue.types.errors import ToolError
from retinue.types.inline import InlineFile

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

LONGEST_SIDE = 2000
"""In pixels. Anthropic refuses more in a request with over 20 images."""
MAX_PIXELS = 80_000_000

_LONGEST_ACCEPTED = 8000
_LARGEST_BYTES = 3_750_000
"""Its Base64 is 5 MB, which is Anthropic's limit."""
_SMALL_PNG_BYTES = 500_000
"""What is larger as a PNG is a photograph or a noisy scan, and goes as a JPEG."""
_SENT_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
_READ_FORMATS = (*_SENT_FORMATS, "TIFF", "BMP")
_ORIENTATION = 0x0112
"""The EXIF tag in which a camera notes how it was held."""


def image_parts(name: str, content: bytes, pages: str | None = None, *, whole: bool = False) -> Parts:
    """The image, or the pages of a TIFF that has several, as scanners and fax machines write them."""
    try:
        with _open(content) as image:

            def read_page(number: int) -> Parts:
                image.seek(number - 1)
                _check_size(name, image)
                return [encoded(image)]

            if image.format == "TIFF" and (total := getattr(image, "n_frames", 1)) > 1:
                return paged(name, total, pages, read_page, whole=whole)
            _check_size(name, image)
            if _can_be_sent(image, content, LONGEST_SIDE):
                image.load()  # finds a damaged one here, where the message can name it
                if image.getexif().get(_ORIENTATION, 1) == 1 and not _has_transparency(image):
                    return [InlineFile.of(content, image_type(content) or "")]
            return [encoded(image)]
    except ToolError:
        raise
    except Exception as error:  # on a damaged file Pillow raises nearly any built-in error
        cause = "it is damaged" if "cannot identify" in str(error) else error
        raise ToolError(f"{name} cannot be read as an image: {cause}") from None


def would_be_refused(content: bytes) -> bool:
    """Whether it is an image that a provider would not take as it is."""
    with suppress(Exception), _open(content) as image:
        return not _can_be_sent(image, content, _LONGEST_ACCEPTED)
    return False


def image_size(content: bytes) -> tuple[int, int] | None:
    """The width and the height in pixels, from the header alone. None if it is no image."""
    with suppress(Exception), _open(content) as image:
        return image.size
    return None


def encoded(image: "Image") -> InlineFile:
    """An image as a PNG or a JPEG of at most `LONGEST_SIDE`, on white where it was transparent."""
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # `convert` would clip all but the darkest of 16 bits to white
        image = image.convert("I").point(lambda value: value / 256)
    if image.has_transparency_data:  # a provider may put it on black, where black writing is lost
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("L" if image.mode in ("1", "L", "I") else "RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    image.save(png := io.BytesIO(), "PNG", compress_level=3)
    if png.tell() <= _SMALL_PNG_BYTES:
        return InlineFile.of(png.getvalue(), "image/png")
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return InlineFile.of(jpeg.getvalue(), "image/jpeg")


def _open(content: bytes) -> "ImageFile":
    from PIL import Image

    return Image.open(io.BytesIO(content), formats=_READ_FORMATS)


def _check_size(name: str, image: "Image") -> None:
    if image.width * image.height > MAX_PIXELS:
        size = f"{image.width:,} by {image.height:,} pixels"
        raise ToolError(f"{name} has {size}, and the limit is {MAX_PIXELS // 10**6} megapixels. Scale it down")


def _can_be_sent(image: "Image", content: bytes, longest_side: int) -> bool:
    is_usual = image.format in _SENT_FORMATS and image.mode != "CMYK" and not getattr(image, "is_animated", False)
    return is_usual and max(image.size) <= longest_side and len(content) <= _LARGEST_BYTES


def _has_transparency(image: "Image") -> bool:
    """Screenshots often have a channel for it that they do not use."""
    return image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255)
