"""The people whom these tests load, and of whom they erase Ada."""

ADA = ("ada@old.test", "ada@new.test", "Lovelace", "Analytical Way")
COLUMNS = {"email": "text", "name": "text", "age": "integer"}
ADDRESSES = [{"name": "shop.addresses", "from": "homes", "columns": {"street": "text", "floor": "integer"}}]


def person(number, name, email, age=30, street="High Street", floor=1):
    return {
        "id": number,
        "name": name,
        "email": email,
        "age": age,
        "homes": [{"street": street, "floor": floor}],
    }


def ada(email="ada@new.test", **changes):
    return person(7, "Lovelace", email, street="Analytical Way", **changes)


BOB, CY = person(8, "Bob", "bob@shop.test"), person(9, "Cy", "cy@shop.test")


def batches(project):
    return [
        batch
        for (batch,) in project.sql(
            "SELECT batch FROM tidegate.runs WHERE pipeline = 'items' ORDER BY started_at"
        )
    ]
