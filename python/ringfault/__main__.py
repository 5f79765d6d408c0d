"""Exports a results file: python -m ringfault RESULTS.h5 FOLDER"""

import argparse
import sys

from ringfault import read


def main() -> int:
    parser = argparse.ArgumentParser("python -m ringfault", description="Write each table as CSV.")
    parser.add_argument("results", help="a file of ringfault run, campaign, sim or plan")
    parser.add_argument("folder")
    parser.add_argument("--force", action="store_true", help="overwrite files that exist")
    arguments = parser.parse_args()
    try:
        paths = read(arguments.results).to_csv(arguments.folder, overwrite=arguments.force)
    except (OSError, ValueError) as error:
        print(f"ringfault: {error}", file=sys.stderr)
        return 2
    print(*paths, sep="\n")
    return 0


sys.exit(main())
