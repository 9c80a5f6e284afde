"""Structured logs. They go through the standard `voxtrail` logger, so a host program decides where they end up."""

import logging

import structlog


def get_logger(name: str) -> structlog.stdlib.BoundLogger:
    logger: structlog.stdlib.BoundLogger = structlog.wrap_logger(
        logging.getLogger(name),
        wrapper_class=structlog.stdlib.BoundLogger,
        processors=[
            structlog.stdlib.filter_by_level,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            # JSON keeps a model's text on one line and inert.
            structlog.processors.JSONRenderer(),
        ],
    )
    return logger


def log_to_stderr(*, verbose: bool) -> None:
    for name in ("voxtrail", "voxtrail_bench"):
        logger = logging.getLogger(name)
        logger.handlers = [logging.StreamHandler()]
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)
        logger.propagate = False
