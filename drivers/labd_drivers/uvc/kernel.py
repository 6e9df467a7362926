"""The structures and ioctl numbers of `linux/videodev2.h` that capturing needs."""

from ctypes import Structure, Union, c_char, c_int, c_int32, c_long, c_uint8, c_uint32, c_ulong, c_void_p, sizeof

CAP_VIDEO_CAPTURE = 0x1
BUF_TYPE_VIDEO_CAPTURE = 1
MEMORY_MMAP = 1
FIELD_NONE = 1
BUF_FLAG_ERROR = 0x40
BUF_FLAG_TIMESTAMP_MONOTONIC = 0x2000
CTRL_FLAG_DISABLED = 0x1
CTRL_FLAG_READ_ONLY = 0x4
CTRL_FLAG_NEXT_CTRL = 0x80000000
CTRL_TYPES_WITH_A_VALUE = (1, 2, 3)
"""Integer, boolean and menu."""


def _u32(names: str) -> list[tuple[str, type[c_uint32]]]:
    return [(name, c_uint32) for name in names.split()]


class Capability(Structure):
    _fields_ = (
        ("driver", c_char * 16),
        ("card", c_char * 32),
        ("bus_info", c_char * 32),
        *_u32("version capabilities device_caps"),
        ("reserved", c_uint32 * 3),
    )


class _PixFormat(Structure):
    _fields_ = _u32("width height pixelformat field bytesperline sizeimage")


class _AnyFormat(Union):
    # Another member of the kernel's union holds a pointer, which sets the alignment.
    _fields_ = (("pix", _PixFormat), ("raw", c_uint8 * 200), ("pointer", c_void_p))


class Format(Structure):
    _fields_ = (("type", c_uint32), ("fmt", _AnyFormat))


class StreamParm(Structure):
    _fields_ = (*_u32("type capability capturemode numerator denominator"), ("rest", c_uint8 * 184))


class RequestBuffers(Structure):
    _fields_ = _u32("count type memory capabilities flags")


class _Location(Union):
    _fields_ = (("offset", c_uint32), ("userptr", c_ulong))


class Buffer(Structure):
    _fields_ = (
        *_u32("index type bytesused flags field"),
        ("tv_sec", c_long),
        ("tv_usec", c_long),
        ("timecode", c_uint32 * 4),
        *_u32("sequence memory"),
        ("m", _Location),
        *_u32("length reserved2 request_fd"),
    )


class QueryControl(Structure):
    _fields_ = (
        *_u32("id type"),
        ("name", c_char * 32),
        *((name, c_int32) for name in ("minimum", "maximum", "step", "default_value")),
        ("flags", c_uint32),
        ("reserved", c_uint32 * 2),
    )


class Control(Structure):
    _fields_ = (("id", c_uint32), ("value", c_int32))


def _request(direction: int, number: int, argument: type[Structure | c_int]) -> int:
    return direction << 30 | sizeof(argument) << 16 | ord("V") << 8 | number


_WRITE, _READ, _BOTH = 1, 2, 3
QUERYCAP = _request(_READ, 0, Capability)
S_FMT = _request(_BOTH, 5, Format)
REQBUFS = _request(_BOTH, 8, RequestBuffers)
QUERYBUF = _request(_BOTH, 9, Buffer)
QBUF = _request(_BOTH, 15, Buffer)
DQBUF = _request(_BOTH, 17, Buffer)
STREAMON = _request(_WRITE, 18, c_int)
S_PARM = _request(_BOTH, 22, StreamParm)
G_CTRL = _request(_BOTH, 27, Control)
S_CTRL = _request(_BOTH, 28, Control)
QUERYCTRL = _request(_BOTH, 36, QueryControl)
