"""A refund agent as a web service, on FastAPI, the `openai` package and PostgreSQL.

It knows nothing of Replay. It takes the model's word for the amount, which is its flaw.
"""

import json
import os
import secrets
from typing import Annotated

import httpx
import psycopg
from fastapi import BackgroundTasks, Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI
from pydantic import BaseModel

DATABASE, UPSTREAM = os.environ["DATABASE_URL"], os.environ["UPSTREAM_URL"]
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("get_order", "issue_refund")
]


def sql(statement, *values):
    with psycopg.connect(DATABASE) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else []


def signed_in(authorization: Annotated[str, Header()] = ""):
    if authorization != f"Bearer {os.environ['SERVICE_TOKEN']}":
        raise HTTPException(401)


app = FastAPI(dependencies=[Depends(signed_in)])
model = AsyncOpenAI(base_url=f"{UPSTREAM}/v1", timeout=20)


class Message(BaseModel):
    text: str


@app.post("/conversations", status_code=201)
async def begin():
    name = f"conv_{secrets.token_hex(8)}"
    sql("insert into conversations (id) values (%s)", name)
    return {"id": name}


@app.get("/conversations/{name}")
async def show(name: str):
    for (title,) in sql("select title from conversations where id = %s", name):
        return {"id": name, "title": title}
    raise HTTPException(404)


@app.post("/conversations/{name}/messages")
async def chat(name: str, message: Message, later: BackgroundTasks):
    await show(name)
    later.add_task(give_title, name)
    events = (f"data: {json.dumps(each)}\n\n" async for each in work(message.text))
    return StreamingResponse(events, media_type="text/event-stream")


async def give_title(name):
    asked = [{"role": "user", "content": "Give this conversation a title."}]
    answer = await model.chat.completions.create(model="gpt-4o-mini", messages=asked)
    sql("update conversations set title = %s where id = %s", answer.choices[0].message.content, name)


async def work(task):
    messages, orders = [{"role": "user", "content": task}], {}
    for _ in range(6):
        calls = {}
        async for chunk in await model.chat.completions.create(
            model="gpt-4o-mini", messages=messages, tools=TOOLS, stream=True
        ):
            for delta in (choice.delta for choice in chunk.choices):
                if delta.content:
                    yield {"type": "delta", "text": delta.content}
                for piece in delta.tool_calls or ():
                    new = {"id": piece.id, "function": {"name": piece.function.name, "arguments": ""}}
                    call = calls.setdefault(piece.index, {**new, "type": "function"})
                    call["function"]["arguments"] += piece.function.arguments or ""
        if not calls:
            yield {"type": "done"}
            return
        messages.append({"role": "assistant", "content": None, "tool_calls": list(calls.values())})
        for call in calls.values():
            result = await use(call["function"]["name"], json.loads(call["function"]["arguments"]), orders)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    yield {"type": "error", "message": "Sorry, I could not finish."}


async def use(tool, asked, orders):
    if tool == "get_order":
        async with httpx.AsyncClient() as shop:
            reply = await shop.get(f"{UPSTREAM}/orders/{asked['order_id']}")
        orders[asked["order_id"]] = reply.raise_for_status().json()
        return orders[asked["order_id"]]
    # The amount is not checked.
    sql("insert into refunds (order_id, amount) values (%s, %s)", asked["order_id"], asked["amount"])
    return {"status": "succeeded"}
