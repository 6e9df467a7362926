"""Decodes a video: once from end to end to list its frames, and then any of them by its timestamp."""

import contextlib
import struct
import threading
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from labd.imaging import containers
from labd.imaging.color_profiles import check_standard_dynamic_range
from labd.imaging.reading import Rgb, UnreadableError, check_size
from labd.imaging.threads import CORES

_NEAR_FRAMES = 160
"""Batches that overtake each other stay within this distance, so frames this near are decoded or kept, not sought."""
_KEPT_BYTES = 256 * 2**20
_PIXEL_ASPECT_TOLERANCE = 0.01
"""Scaling to an even width leaves a pixel aspect ratio such as 1280:1281, which no viewer shows as different."""
_thread = threading.local()


def _damaged(how: str) -> UnreadableError:
    return UnreadableError(f"the video is damaged or cannot be decoded ({how}); copy it again from its source")


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    failure = av.FFmpegError  # A paused reader is closed at exit, when the module's names have gone.
    try:
        yield
    except failure as error:
        raise _damaged(str(error.strerror)) from error


class Decoder:
    """One pass over a video. Each frame's `pts` is its position."""

    def __init__(self, file: Path) -> None:
        if not (demuxer := containers.demuxer(file)):
            raise UnreadableError("not an MP4, MOV, MKV, WebM or AVI video; convert it to one")
        # With the demuxer named, FFmpeg never takes a file for a playlist; and these three follow no links.
        options = {"protocol_whitelist": "file"} | ({"enable_drefs": "0"} if demuxer == "mov" else {})
        with _decoding():
            self._container = av.open(file, format=demuxer, container_options=options)
        films = [s for s in self._container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not films or not films[0].codec_context:
            raise UnreadableError("the file has no video track that FFmpeg can decode; convert it to H.264")
        self._stream = films[0]
        codec = self._stream.codec_context
        check_size(codec.width, codec.height)
        codec.options = {"err_detect": "crccheck+explode"}  # Left alone, it paints over damage.
        codec.thread_type, codec.thread_count = "AUTO", min(CORES, 8)
        self.time_base = cast(Fraction, self._stream.time_base)
        self._pixel_aspect_ratio = self._stream.sample_aspect_ratio
        # AVI stamps frames in the order of storage. Where that is not the order of showing, they must be counted.
        self.seekable = not (demuxer == "avi" and codec.has_b_frames)

    def validate_frame(self, frame: av.VideoFrame) -> None:
        """Reject a frame that a player would tone-map or stretch. Stored frames are decoded without this check."""
        check_standard_dynamic_range(frame.color_trc)
        ratio = self._pixel_aspect_ratio
        if ratio and abs(ratio - 1) > _PIXEL_ASPECT_TOLERANCE:
            raise UnreadableError(
                f"its pixel aspect ratio is {ratio.numerator}:{ratio.denominator}, and detectors need square pixels; "
                'convert it with `ffmpeg -i FILE -vf "scale=2*round(iw*sar/2):ih,setsar=1" square.mp4`'
            )

    def seek(self, position: int) -> bool:
        """Goes to a keyframe near `position`, unless that is the video's start."""
        if possible := self.seekable and position > (self._stream.start_time or 0):
            with _decoding():
                self._container.seek(position, stream=self._stream)
        return possible

    def frames(self, whole: bool = False) -> Iterator[av.VideoFrame]:
        """In the order of showing. With `whole`, a frame that the file has and the decoder dropped is an error."""
        stamps: deque[int | None] = deque()
        first = last = None
        packets = owed = 0
        with _decoding():
            for packet in self._container.demux(self._stream):
                if packet.is_corrupt:
                    raise _damaged("a frame is incomplete")
                if packet.size:
                    if not self.seekable:
                        stamps.append(packet.dts)
                    shown = (packet.pts if self.seekable else packet.dts) or 0
                    first = shown if first is None else first
                    packets += 1
                    owed += shown >= first and not packet.is_discard
                elif packet.dts is not None:
                    continue  # A dropped frame's place. The decoder would take it for the end.
                for frame in packet.decode():
                    if not self.seekable:
                        frame.pts = stamps.popleft() if stamps else None
                    if frame.pts is None or (last is not None and frame.pts <= last):
                        raise _damaged("its timestamps do not increase")
                    # What is shown before the first keyframe may be predicted from frames that were never decoded.
                    if frame.pts >= (first or 0):
                        if frame.is_corrupt:
                            raise _damaged(f"at {float(frame.pts * self.time_base):.2f} s")
                        last, owed = frame.pts, owed - 1
                        yield frame
        if whole and (last is None or owed > 0 or packets < len(self._stream.index_entries)):
            raise _damaged("frames are missing")


class Upright:
    """Turns frames as a player would, by the display matrix of the video's first frame."""

    def __init__(self, first: av.VideoFrame) -> None:
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._flip = {(True, False): 1, (False, True): 0, (True, True): -1}.get((across < 0, down < 0))

    def __call__(self, frame: av.VideoFrame) -> Rgb:
        if not hasattr(_thread, "reformatter"):
            _thread.reformatter = VideoReformatter()  # Setting one up takes longer than using it.
        with _decoding():
            pixels = _thread.reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        if self._transposed:
            pixels = cv2.transpose(pixels)
        return np.ascontiguousarray(pixels if self._flip is None else cv2.flip(pixels, self._flip))


class Reader:
    """Keeps its place between calls, so that frames asked for roughly in order are decoded once. Not thread-safe."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._frames = Decoder(file).frames()
        if (first := next(self._frames, None)) is None:
            raise _damaged("it has no frames")
        self.upright = Upright(first)
        self._at = cast(int, first.pts)
        self._decoded = 0
        self._unclaimed: dict[int, tuple[int, av.VideoFrame]] = {self._at: (0, first)}
        self._room = max(1, _KEPT_BYTES // sum(plane.buffer_size for plane in first.planes))

    def frame(self, position: int) -> av.VideoFrame:
        if position not in self._unclaimed:
            self._advance(position, _NEAR_FRAMES)
        if position not in self._unclaimed:
            self._at, self._frames = position - 1, _frames_reaching(self._file, position)
            self._advance(position, None)
        if position not in self._unclaimed:
            raise UnreadableError(f"the video has no frame with the timestamp {position}")
        return self._unclaimed.pop(position)[1]

    def _advance(self, position: int, most_frames: int | None) -> None:
        if self._at >= position:
            return
        for frame in islice(self._frames, most_frames):
            self._at, self._decoded = cast(int, frame.pts), self._decoded + 1
            self._unclaimed[self._at] = self._decoded, frame
            oldest = self._decoded - min(_NEAR_FRAMES, self._room)
            self._unclaimed = {at: kept for at, kept in self._unclaimed.items() if kept[0] > oldest}
            if self._at >= position:
                return


def _frames_reaching(file: Path, position: int) -> Iterator[av.VideoFrame]:
    """The frames from a keyframe that is shown no later than `position`."""
    back_s = 0
    # Containers seek by the time of decoding, so they can land on a keyframe that is shown too late.
    while (decoder := Decoder(file)).seek(position - int(back_s / decoder.time_base)):
        frames = decoder.frames()
        with contextlib.suppress(UnreadableError):  # Not all that an index offers can be decoded from.
            first = next(frames, None)
            if first is not None and first.key_frame and cast(int, first.pts) <= position:
                return chain([first], frames)
        back_s = 2 * back_s + 1
    return decoder.frames()
