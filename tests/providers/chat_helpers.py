from typing import Literal

from pydantic import BaseModel

from companion.core.ports import ChatRequest, PromptMessage
from companion.providers.chat.structured import collect_response


class SkyResponse(BaseModel):
    colour: Literal["blue", "green"]
    cloudy: bool = False


def make_request(text="Hello", system="Be brief.", max_tokens=24, **options):
    messages = (PromptMessage("system", system), PromptMessage("user", text))
    return ChatRequest(messages=messages, max_tokens=max_tokens, **options)


async def get_reply(model, *arguments, **options):
    return (await collect_response(model, make_request(*arguments, **options)))[0]
