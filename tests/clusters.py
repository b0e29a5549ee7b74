"""A Dask cluster on this machine, for tests that may run side by side."""

from distributed import LocalCluster


def local_cluster(workers, threads):
    # Even with no dashboard, Dask would ask for one fixed port, and warn if another test had it.
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
