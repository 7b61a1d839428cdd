"""Runs some of the cluster's services in this process, until a signal or a `Halt`."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Awaitable, Mapping, Sequence
from importlib import import_module
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector

from keystate.runtime.cluster.client.connection import FORBIDDEN, connect, forbidden
from keystate.runtime.cluster.health import HealthMetrics, ServiceHealth
from keystate.runtime.cluster.probes import serve_probes
from keystate.runtime.cluster.process import Process
from keystate.runtime.cluster.settings import KafkaSettings
from keystate.runtime.cluster.tasks import together
from keystate.runtime.serving.listener import listen, url_of
from keystate.runtime.settings import SettingsError, revealed

log = logging.getLogger(__name__)

_NEED_RULES = {"collector", "engine", "recorder", "api"}


async def serve(names: Sequence[str], settings: KafkaSettings, etcd_flags: Mapping[str, Any]) -> None:
    """Raises `SettingsError` or `Halt`."""
    process = Process(settings=settings, services=[ServiceHealth(name) for name in names], metrics=CollectorRegistry())
    HealthMetrics(process.services, process.metrics)
    ProcessCollector(registry=process.metrics)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, process.stop.set)
    with listen(settings) as listener:
        _equip(process, names, etcd_flags, url_of(listener, settings) if "api" in names else None)
        log.info(
            "starting", extra={"services": list(names), "url": url_of(listener, settings), "kafka": settings.kafka}
        )
        try:
            await together(_serve_port(process, listener, process.stop), _work(process), *_beside(process, names))
        except FORBIDDEN as error:
            raise forbidden(settings, error) from None
        finally:
            if process.influx:
                await process.influx.close()
    log.info("stopped")


def _equip(process: Process, names: Sequence[str], etcd_flags: Mapping[str, Any], own_url: str | None) -> None:
    """Reads all settings before anything is connected, so that a mistake shows at once."""
    settings = process.settings
    _ = settings.connection
    if _NEED_RULES.intersection(names):
        from keystate.runtime.cluster.live_rules import LiveRules

        process.rules = LiveRules(etcd_flags, process.metrics)
    if settings.influx_url:
        from keystate.history.influx import InfluxWriter

        process.influx = InfluxWriter(settings, process.metrics)
    if "executor" in names:
        from keystate import executor

        webhook = revealed(settings.webhook)
        try:
            process.routes = executor.load_settings(settings.notify, webhook, settings.public_url or own_url)
        except executor.SettingsError as error:
            raise SettingsError(str(error)) from None


def _beside(process: Process, names: Sequence[str]) -> list[Awaitable[None]]:
    jobs: list[Awaitable[None]] = [process.rules.follow()] if _NEED_RULES.intersection(names) else []
    if process.influx:
        from keystate.runtime.cluster.services.recorder.health_feed import send_health

        jobs.append(send_health(process, process.influx))
    return jobs


async def _work(process: Process) -> None:
    runs = [
        import_module(f"keystate.runtime.cluster.services.{service_health.service}.service").run
        for service_health in process.services
    ]
    # Events make no cycles, and with the default threshold the collector would walk every live run again and again.
    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    async with connect(process.settings, as_service=True) as kafka:
        process.kafka = kafka
        for service_health in process.services:
            service_health.kafka = kafka
        jobs = [run(process, service_health) for run, service_health in zip(runs, process.services, strict=True)]
        await together(kafka.keep_watch(), *jobs)


async def _serve_port(process: Process, listener: socket.socket, stop: asyncio.Event) -> None:
    if any(service_health.service == "api" for service_health in process.services):
        # Imported now, since a second of it later would hold up the heartbeats.
        from keystate.runtime.serving.http import serve_http

    await serve_probes(process, listener, together(stop.wait(), asyncio.shield(process.backend)))
    if not stop.is_set():
        await serve_http(process.backend.result(), process.settings, listener, stop)
