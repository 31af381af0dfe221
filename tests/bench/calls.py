import sys


def leaf() -> None:
    pass


def main() -> None:
    for _ in range(int(sys.argv[1])):
        leaf()


main()
