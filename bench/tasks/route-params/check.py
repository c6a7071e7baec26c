import os
import sys
from importlib import import_module
from unittest import TestCase

t = TestCase()
sys.path.append(os.getcwd())  # Last, so that the project shadows no standard module.
app = import_module("app")

site = app.App()
site.router.add("/u/<n:int>", lambda n: f"int {n!r}")
site.router.add("/u/<name>", lambda name: f"name {name}")
site.router.add("/u/me", lambda: "me")
site.router.add("/v1.0/<a>/<b:int>", lambda b, a: f"{a} {b + 1}")
for url, body in {
    "/u/007": "int 7",
    "/u/me?x=1": "me",
    "/u/-1": "name -1",
    "/u/a%2Fb+c": "name a/b+c",
    "/u/%2541": "name %41",
    "/u/\u0663": "name \u0663",
    "/u/<n:int>": "name <n:int>",
    "/v1.0/x/2": "x 3",
}.items():
    t.assertEqual(site.handle(url), (200, body))
for url in ["/u/", "/u", "/u/1/", "/u/a/b", "/v1x0/x/2", "/v1.0/x/y", "/v1.0//2"]:
    t.assertEqual(site.handle(url), (404, "not found"), url)
