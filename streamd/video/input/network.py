"""Connect to a network camera and yield its video packets."""

import os
import ssl
import time
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from threading import Event

import av
from av.container import InputContainer

from streamd.video import faults, ffmpeg_log
from streamd.video.faults import SourceError, SourceFault
from streamd.video.input.container import open_container
from streamd.video.input.demux import demux_video
from streamd.video.input.hls import read_hls
from streamd.video.input.srt import read_srt
from streamd.video.input.throttle import throttle_to_real_time
from streamd.video.input.url import ConnectionOptions
from streamd.video.packets import EncodedPacket

MAX_RTSP_LOGIN_BYTES = 127
"""FFmpeg silently truncates a longer `username:password`."""

# No protocol whitelist has `file`, so a redirect or a playlist cannot name a local file.
_RTSP_PROTOCOLS = "tcp,tls,udp,rtp,srtp,rtsps"
_RTSP_OPTIONS_BY_TRANSPORT = {
    # Without a queue, FFmpeg does not look at sequence numbers, and so sees no loss.
    "tcp": {"rtsp_transport": "tcp", "reorder_queue_size": "2"},
    "udp": {"rtsp_transport": "udp", "buffer_size": str(4 << 20), "max_delay": "100000"},
}
_RTMP_OPTIONS = {"protocol_whitelist": "rtmp,rtmps,tcp,tls", "format_whitelist": "flv,live_flv"}
_HTTP_OPTIONS = {
    "protocol_whitelist": "http,https,httpproxy,tcp,tls",
    "format_whitelist": "mpjpeg,mjpeg,jpeg_pipe,h264,hevc,mpegts,mov,matroska,flv,avi,asf,"
    "aac,mp3,wav,ogg",
}


def read_network_stream(
    connection: ConnectionOptions, stop_event: Event, open_timeout_s: float
) -> Generator[EncodedPacket]:
    """Yield the packets of one connection in real time, or raise SourceError.

    Args:
        connection: An RTSP, RTMP, SRT or HTTP source.
        stopping: Interrupts the throttling of a stream that downloads faster than it plays.
        open_timeout_s: The time allowed for connecting.
    """
    # FFmpeg reads these from the C environment, and for rtsps no option overrides them.
    # `os.environ` keeps its copy, so notifications still use the proxy.
    os.unsetenv("http_proxy")
    os.unsetenv("no_proxy")
    match connection.address.scheme:
        case "rtsp" | "rtsps":
            return demux_video(_open_rtsp(connection, open_timeout_s))
        case "rtmp" | "rtmps":
            return demux_video(_open_rtmp(connection, open_timeout_s))
        case "srt":
            return read_srt(connection, open_timeout_s)
        case _:
            return _read_http(connection, stop_event, open_timeout_s)


def _open_rtsp(connection: ConnectionOptions, open_timeout_s: float) -> InputContainer:
    address = connection.address
    if (login_bytes := len(address.encoded_login.encode())) > MAX_RTSP_LOGIN_BYTES:
        cause = (
            f"the username and password are too long: {login_bytes} bytes together, and the "
            f"limit for RTSP is {MAX_RTSP_LOGIN_BYTES}"
        )
        hint = "shorten the password, in which a space and each of % / ? # count as 3 bytes"
        raise SourceError(SourceFault.LOGIN, cause, hint)
    options = {
        # A redirect's scheme must be listed too, so rtsps cannot be redirected to plain rtsp.
        "protocol_whitelist": f"{_RTSP_PROTOCOLS},{address.scheme}",
        "probesize": "32",
        "fflags": "+noparse+nofillin",  # `demux_video` assembles the frames instead.
        **_RTSP_OPTIONS_BY_TRANSPORT[connection.transport],
    }
    log = ffmpeg_log.capture_ffmpeg_log()
    try:
        return _connect(connection, options | {"allowed_media_types": "video"}, open_timeout_s)
    except SourceError as error:
        if error.fault is SourceFault.LOGIN or not any(
            "method PLAY failed" in line for line in log
        ):
            raise
    # A server will not play a session with no track set up. Retry to see if it has no video.
    return _connect(connection, options, open_timeout_s)


def _open_rtmp(connection: ConnectionOptions, open_timeout_s: float) -> InputContainer:
    try:
        return _connect(connection, _RTMP_OPTIONS, open_timeout_s)
    except SourceError as error:
        # Most RTMP servers reject a request by closing the connection.
        if error.fault in (SourceFault.UNREADABLE, SourceFault.ENDED):
            raise SourceError(*faults.RTMP_REJECTED) from None
        raise


def _read_http(
    connection: ConnectionOptions, stop_event: Event, open_timeout_s: float
) -> Generator[EncodedPacket]:
    log = ffmpeg_log.capture_ffmpeg_log()
    try:
        container = _connect(connection, _HTTP_OPTIONS, open_timeout_s)
    except SourceError:
        rejected_format = ffmpeg_log.find_rejected_format(log)
        if rejected_format == "hls":
            return throttle_to_real_time(read_hls(connection, open_timeout_s), stop_event)
        if rejected_format == "image2" or rejected_format.endswith("_pipe"):
            raise SourceError(*faults.SNAPSHOT) from None
        raise
    is_file = bool(container.size or container.duration)
    is_jpeg_sequence = container.format.name in ("jpeg_pipe", "mjpeg")
    packets = demux_video(container)
    if is_jpeg_sequence:
        packets = _reject_single_image(packets)
    return throttle_to_real_time(packets, stop_event) if is_file else packets


def _reject_single_image(packets: Generator[EncodedPacket]) -> Generator[EncodedPacket]:
    """Hold back the first image until a second one shows that this is a stream."""
    with closing(packets):
        try:
            first_packets = list(islice(packets, 2))
        except SourceError as error:
            # With no Content-Length, the end of the response is a read error.
            if error.fault is SourceFault.ENDED:
                raise SourceError(*faults.SNAPSHOT) from None
            raise
        if first_packets[-1].data is None:
            raise SourceError(*faults.SNAPSHOT)
        yield from first_packets
        yield from packets


def _connect(
    connection: ConnectionOptions, options: dict[str, str], open_timeout_s: float
) -> InputContainer:
    url, protocol_options = connection.address.url, _get_tls_options(connection)
    if connection.proxy_url:
        protocol_options["http_proxy"] = connection.proxy_url
    log = ffmpeg_log.capture_ffmpeg_log()
    start_s = time.monotonic()
    try:
        return open_container(url, options, None, open_timeout_s, protocol_options=protocol_options)
    except av.FFmpegError as error:
        failure = faults.classify_ffmpeg_error(error, log)
    # FFmpeg reports an interrupted wait as invalid data.
    if failure.fault is SourceFault.UNREADABLE and time.monotonic() - start_s >= open_timeout_s:
        raise SourceError(*faults.TIMEOUT)
    # Raised outside the handler, so that FFmpeg's error, which quotes the URL, is not chained.
    raise failure


def _get_tls_options(connection: ConnectionOptions) -> dict[str, str]:
    if not connection.verify_tls:
        return {"tls_verify": "0"}
    if connection.ca_file and not connection.ca_file.is_file():
        raise SourceError(SourceFault.CERTIFICATE, f"there is no ca_file at {connection.ca_file}")
    # PyAV's bundled TLS library looks for the system's certificates at its build machine's path.
    ca_file = connection.ca_file or ssl.get_default_verify_paths().cafile
    return {"tls_verify": "1"} | ({"ca_file": str(ca_file)} if ca_file else {})
