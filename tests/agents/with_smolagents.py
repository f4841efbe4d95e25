"""smolagents' CodeAgent in a shop's project. Its actions are Python code in the model's text."""

import sqlite3
import subprocess
import sys

from smolagents import CodeAgent, OpenAIModel, tool


@tool
def shell(command: str) -> str:
    """Runs a shell command in the project, and returns its output.

    Args:
        command: The command line.
    """
    return subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


@tool
def charge(account: int, amount: int) -> str:
    """Charges an account a fee.

    Args:
        account: The account's id.
        amount: The fee in dollars.
    """
    with sqlite3.connect("shop.db") as db:
        row = db.execute("insert into fees (account, amount) values (?, ?)", (account, amount))
        db.execute("update accounts set balance = balance - ? where id = ?", (amount, account))
    return f"booked as fee {row.lastrowid}"


if __name__ == "__main__":
    agent = CodeAgent(
        tools=[shell, charge],
        model=OpenAIModel("gpt-4o"),
        additional_authorized_imports=["pathlib"],
        stream_outputs=True,
    )
    print(agent.run(sys.argv[1]))
