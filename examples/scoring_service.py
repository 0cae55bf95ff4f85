"""An HTTP service that takes payments between accounts, and answers with both accounts' scores.

pip install fastapi uvicorn
python examples/scoring_service.py gcn.onnx payments.csv accounts.csv

It keeps its graph in memory and asks for no password, so it listens on this machine only.
"""

import sys

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from pydantic import BaseModel

import gcn_runtime


class Account(BaseModel):
    id: str
    features: list[float]


class Payment(BaseModel):
    payer: str
    payee: str


def service(model, payments, accounts):
    graph = gcn_runtime.read_graph(payments, features=accounts)
    live = gcn_runtime.load(model, threads=1).watch(graph)
    app = FastAPI()

    def scores_of(*names):
        return dict(zip(names, live.predict(names).tolist(), strict=True))

    @app.exception_handler(gcn_runtime.InputError)
    def refuse(request, error):
        return JSONResponse({"detail": str(error)}, status_code=422)

    @app.post("/accounts")
    def open_account(account: Account):
        live.add_nodes([account.features], ids=[account.id])
        return scores_of(account.id)

    @app.post("/payments")
    def pay(payment: Payment):
        live.add_edges([[payment.payer], [payment.payee]])
        return scores_of(payment.payer, payment.payee)

    @app.post("/refunds")
    def refund(payment: Payment):
        live.remove_edges([[payment.payer], [payment.payee]])
        return scores_of(payment.payer, payment.payee)

    return app


if __name__ == "__main__":
    import uvicorn

    uvicorn.run(service(*sys.argv[1:]), host="127.0.0.1", port=8000)
