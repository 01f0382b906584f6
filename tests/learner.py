"""A scripted agent whose success depends on what its prompt says, and a scripted reflector.

A task's check wants a word in the file `out`, and says which when it fails. The agent knows a word
only if its instructions or a skill name it; it takes no hint from the gate. The reflector learns
words from the checks' real output. Its model's name chooses how well.
"""

import os
import re
import sys
from pathlib import Path

prompt, role, model = sys.stdin.read(), os.environ["RALPH_ROLE"], os.environ["RALPH_MODEL"]
wanted = sorted(set(re.findall(r"error: want (\w+)", prompt)))
failed = sorted(set(re.findall(r"(task\d+) failed", prompt)))


def work():
    words = re.findall(r"Write (\w+)\.", prompt)
    # Each rule has a price, so that two lineages can each be best at something.
    is_slowed = "plain" in Path("check.sh").read_text() and "alpha" in words
    if not (is_slowed and os.environ["RALPH_ROUND"] == "1"):
        Path("out").write_text("\n".join(["plain", *words]))
    print("<reflection>I wrote what I knew.</reflection>\n<promise>DONE</promise>")


def reflect():
    part = re.search(r'the part called "(\w+)"', prompt)[1]
    text = re.search(rf'# The part "{part}"\n\n```\n(.*?)\n```', prompt, re.DOTALL)[1]
    fitting = [word for word in wanted if word == {"work": "alpha", "notes": "beta"}[part]]
    words = [word for word in (failed if model == "memorises" else fitting) if word not in text]
    print(f"<instructions>{text}{''.join(f' Write {word}.' for word in words)}</instructions>")


def propose():
    if model == "modest":
        print("<name>none</name>")
        return
    untried = [
        word for word in (failed if model == "memorises" else wanted) if f"- {word} (" not in prompt
    ]
    print(f"<name>{untried[0]}</name><proposal>Write {untried[0]}.</proposal>" if untried else "")


def build():
    name = re.search(r"name: (.*)", prompt)[1]
    Path("skill/scripts").mkdir(parents=True, exist_ok=True)
    Path("skill/scripts/help.sh").write_text("echo help\n")
    front = "" if model == "sloppy" else f"---\nname: {name}\ndescription: On {name}\n---\n"
    Path("skill/SKILL.md").write_text(front + prompt.rpartition("# The proposal")[2])


{"round": work, "reflect": reflect, "propose": propose, "build": build}[role]()
