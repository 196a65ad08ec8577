"""A client that treats SandboxFusion's protocol as verl does."""

import asyncio

import aiohttp


async def _score(session, url, expected, body):
    """True or False for a program that ran well, and else verl's number for what went wrong."""
    body = {"compile_timeout": 10, "run_timeout": 10, "memory_limit_MB": 1024, "files": {}, "fetch_files": []} | body
    timeout = aiohttp.ClientTimeout(total=body["compile_timeout"] + body["run_timeout"] + 10)
    for pause in (1, 2, 0):
        async with session.post(f"{url}/run_code", json=body, timeout=timeout) as answer:
            reply = await answer.json()
        if answer.status != 504:
            break
        await asyncio.sleep(pause)
    if answer.status != 200 or reply["status"] == "SandboxError":
        return -1
    if reply["status"] == "Success":
        return reply["run_result"]["stdout"].rstrip("\n") == expected
    return -4 if not reply["run_result"] else -3 if reply["run_result"]["status"] == "TimeLimitExceeded" else -2


def score_all(url, cases, at_once):
    """Each case is the expected output and the request's fields. Every request has a connection of its own."""

    async def main():
        places = asyncio.Semaphore(at_once)
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as session:

            async def one(case):
                async with places:
                    return await _score(session, url, *case)

            return await asyncio.gather(*map(one, cases))

    return asyncio.run(main())


def doubling(count):
    return [
        (str(2 * n), {"language": "python", "code": "print(2 * int(input()))", "stdin": str(n)}) for n in range(count)
    ]
