"""A changed frame of a sequence as a file like its neighbours, which are copies: same colour profile, same header."""

import io
import struct
from collections.abc import Iterator

import av
import numpy as np
from PIL import Image, JpegImagePlugin

from ..pictures.pixel_formats import channels, layout

PNG_START = 8  # bytes of signature
PNG_SAMPLES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
PNG_STALE = (b"sBIT", b"bKGD", b"hIST", b"iDOT", b"acTL", b"fcTL", b"fdAT")  # these describe the old samples
TIFF_ORIENTATION, TIFF_PROFILE = 274, 34675
TIFF_SHORT, TIFF_BYTES = 3, 7
DPX_OFFSET, DPX_SIZE, DPX_LAYOUT = 4, 16, {800: "B", 803: "B", 804: "H", 806: "H"}  # channels, bits, packing, RLE
DPX_LINE_PADDING = 812


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name, and all of its bytes."""
    start = PNG_START
    while start + 12 <= len(png):  # each chunk is 12 bytes at the least
        length, name = struct.unpack_from(">I4s", png, start)
        yield name, png[start : (start := start + length + 12)]
        if name == b"IEND":
            return


def png_like(original: bytes, new: bytes) -> bytes:
    """The new file's samples with the original's other chunks: profile, gamma, pixel size, text and EXIF."""
    header, *samples = (chunk for name, chunk in _chunks(new) if name in PNG_SAMPLES)
    others = [chunk for name, chunk in _chunks(original) if name not in PNG_SAMPLES + PNG_STALE]
    return b"".join([new[:PNG_START], header, *others, *samples])


def tiff_like(original: bytes, new: bytes) -> bytes:
    """The new file, which is little-endian, with a second list of tags that has the original's profile too."""
    with Image.open(io.BytesIO(original)) as image:
        profile, orientation = image.info.get("icc_profile"), image.getexif().get(TIFF_ORIENTATION)
    (start,), new = struct.unpack_from("<I", new, 4), new + bytes(len(new) % 2)
    (count,) = struct.unpack_from("<H", new, start)
    tags = {tag[0]: tag for tag in struct.iter_unpack("<HHII", new[start + 2 : start + 2 + 12 * count])}
    if orientation:
        tags[TIFF_ORIENTATION] = TIFF_ORIENTATION, TIFF_SHORT, 1, orientation
    if profile:
        tags[TIFF_PROFILE] = TIFF_PROFILE, TIFF_BYTES, len(profile), len(new)
        new += profile + bytes(len(profile) % 2)
    listing = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tags[tag]) for tag in sorted(tags))
    return new[:4] + struct.pack("<I", len(new)) + new[8:] + listing + bytes(4)


def dpx_byte_order(dpx: bytes) -> str:
    return ">" if dpx.startswith(b"SDPX") else "<"


def dpx_like(original: bytes, new: bytes) -> bytes:
    """The new file's samples under the original's header, which has the timecode and says if they are logarithmic."""
    old_order, new_order = map(dpx_byte_order, (original, new))
    header = bytearray(original[: struct.unpack_from(f"{old_order}I", original, DPX_OFFSET)[0]])
    samples = new[struct.unpack_from(f"{new_order}I", new, DPX_OFFSET)[0] :]
    for place, kind in DPX_LAYOUT.items():
        struct.pack_into(old_order + kind, header, place, *struct.unpack_from(new_order + kind, new, place))
    struct.pack_into(f"{old_order}I", header, DPX_LINE_PADDING, 0)
    struct.pack_into(f"{old_order}I", header, DPX_SIZE, len(header) + len(samples))
    return bytes(header) + samples


def jpeg_like(original: bytes, frame: av.VideoFrame) -> bytes:
    """With the original's own quantisation, so that blocks which did not change come out all but the same."""
    held, views = layout(frame.format.name), channels(frame)
    if held.colour == "yuv":
        rows, columns = np.ogrid[: frame.height, : frame.width]
        planes = [views["y"], *(views[letter][rows // held.chroma[0], columns // held.chroma[1]] for letter in "uv")]
    else:
        planes = [views[letter] for letter in "rgby" if letter in views]
    mode, file = {"yuv": "YCbCr", "rgb": "RGB", "grey": "L"}[held.colour], io.BytesIO()
    with Image.open(io.BytesIO(original)) as old:
        # EXIF is written afresh, without its thumbnail, which would still show the object.
        kept = {name: old.info[name] for name in ("icc_profile", "dpi", "xmp", "comment") if name in old.info}
        coding = {"qtables": old.quantization, "subsampling": JpegImagePlugin.get_sampling(old)}  # type: ignore[attr-defined]
        image = Image.merge(mode, [Image.fromarray(np.ascontiguousarray(plane)) for plane in planes])
        image.save(file, "JPEG", exif=old.getexif() or b"", **coding, **kept)
    return file.getvalue()
