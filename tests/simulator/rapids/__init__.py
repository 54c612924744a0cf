"""RAPIDS' own Python and Cython layers, on the simulated GPU. It is never a GPU result.

Their C++ is linked statically and stripped, so it cannot run here. Arrow answers for libcudf, and
scikit-learn for libcuml. Like the real ones, they work on the default stream and wait for no other.
"""


def install():
    from tests.simulator.rapids import buffers

    buffers.install()
    from tests.simulator.rapids import libcudf, libcuml

    libcudf.install()
    libcuml.install()
