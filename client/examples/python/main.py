"""Adds and queries keys, one at a time and in bulk, on the server of BLOOMSMITH_SERVER."""

import bloomsmith


def main() -> None:
    with bloomsmith.connect() as client:
        seen = client.create("example:python", capacity=1_000_000, fp_rate=1e-6)

        print("alice:", seen.add("alice").value)
        print("alice again:", seen.add("alice").value)
        print("has bob:", "bob" in seen)

        summary = seen.bulk_add(f"user-{number}" for number in range(100_000))
        print("bulk:", summary.new_count, "of", summary.key_count, "were new")
        print("has user-7, user-x:", seen.contains_all(["user-7", "user-x"]))

        seen.delete()
        try:
            seen.contains("alice")
        except bloomsmith.FilterNotFoundError as error:
            print("after the delete:", error.kind)


if __name__ == "__main__":
    main()
