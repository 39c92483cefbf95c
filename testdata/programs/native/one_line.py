"""Three numpy calls on one line. Prints how often the thread was made to wait."""

import resource
import time

import numpy as np


def work(a, x):
    return np.matmul(a, a).trace() + np.sin(x[::4])[0] + np.exp(x)[0]


def main():
    random = np.random.default_rng(1)
    a, x = random.random((300, 300)), random.random(400_000)
    work(a, x)
    waits = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    end = time.process_time() + 1
    while time.process_time() < end:
        work(a, x)
        random.standard_normal(50_000)
    print(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - waits)


main()
