"""Whole runs on several hosts. cluster.py says how to use the lab.

Each function whose name has no leading underscore is a test.
"""

import cluster

if __name__ == "__main__":
    cluster.main(globals())
