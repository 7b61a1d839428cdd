"""A user's package of validators. This folder is laid out as pip installs one, and goes on the server's path."""

import os
import re
import sys
import threading
from datetime import date
from pathlib import Path

from pydantic import BaseModel, Field, model_validator


class Order(BaseModel, strict=True):
    quantity: int = Field(gt=0)
    needed_by: date
    region: str

    @model_validator(mode="after")
    def stays_in_its_region(self, info):
        if self.region != info.context["invariants"].get("region"):
            raise ValueError("this is not the run's region")
        return self


def in_stock(request):
    item = request["intent"].pop("item")
    return Path(item).exists() or f"{Path(item).name} is sold out"


def within_ceiling(request):
    return request["intent"]["amount"] <= request["invariants"]["ceiling"]


def moody(request):
    match request["payload"]:
        case "hang":
            threading.Event().wait()
        case "backtrack":
            re.fullmatch(r"(a+)+b", "a" * 100)
        case "crash":
            os._exit(1)
        case "pid":
            return str(os.getpid())
        case "raise":
            raise ConnectionError("postgres://shop:hunter2@db")
        case "exit":
            sys.exit(1)
        case "surrogate":
            return "\ud800" + "x" * 5000
    return request["payload"]


async def moody_async(request):
    return moody(request)
