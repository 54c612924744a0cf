import os
import traceback

try:
    from tests import simulator

    simulator.start()
except BaseException:  # Python would carry on, and the tests would skip for want of a GPU
    traceback.print_exc()
    os._exit(1)
