"""The commands undo and rebuild, and what their tests look at."""

OUR_TABLES = ("runs", "watermarks", "rejects", "sightings", "files", "receipts", "fields", "states")


def undo(project, batch, *options, code=0):
    return project.stages("undo", batch, *options, code=code)


def rebuild(project, *options, code=0):
    return project.tidegate("rebuild", "items", "--json", *options, code=code)


def whole(project):
    return project.rows("items::text")


def everything(project):
    ours = [project.sql(f"SELECT t::text FROM tidegate.{name} AS t ORDER BY 1") for name in OUR_TABLES]
    return whole(project), ours, [project.objects(bucket) for bucket in ("raw", "staged", "reports")]


def delete_pages(project, batch):
    for key in project.objects("raw"):
        if key.startswith(f"items/{batch}/"):
            project.s3.client().delete_object(Bucket=project.bucket("raw"), Key=key)


def reading_files(project, **table):
    """Gives a function that drops a file and loads it."""

    def drop(name, rows):
        project.s3.client().put_object(Bucket=project.bucket("drop"), Key=name, Body=f"id,n\n{rows}\n")
        return project.run()["batch"]

    table |= {"name": "shop.items", "columns": {"id": "bigint", "n": "integer"}}
    project.write("pipelines/items.yml", {"source": {"type": "files", "pattern": "*.csv"}, "table": table})
    return drop
