"""Usage: worker.py LABEL SALES. Sells from the file `stock`, which only the lock keeps right."""

import sys
import time
from pathlib import Path

import dlock

label, sales = sys.argv[1], int(sys.argv[2])
stock = Path("stock")

with dlock.Client() as client:
    print("ready", flush=True)
    for _ in range(sales):
        with client.lock("stock", wait=60) as hold, open("ledger", "a") as ledger:
            left = int(stock.read_text()) - 1
            time.sleep(0.005)
            stock.write_text(str(left))
            print(hold.token, left, label, file=ledger)
