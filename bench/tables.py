"""Printing measurements as Markdown tables."""


def print_table(columns, measure, entries, only):
    """An entry is a name and the arguments of `measure`, which gives the other cells. Its name must contain `only`."""
    chosen = [entry for entry in entries if only in entry[0]]
    if not chosen:
        return
    print_row(columns)
    print_row(["---"] * len(columns))
    for name, *arguments in chosen:
        print_row([name, *measure(*arguments)])
    print()


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def verdict(limit, is_met):
    return f"{limit}" if is_met else f"{limit}, missed"
