"""The loopback web server of `plinspect review`."""

from plinspect_mm.server.review_server import ReviewServer

__all__ = ['ReviewServer']
