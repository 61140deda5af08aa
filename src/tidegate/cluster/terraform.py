"""terraform/local: buckets, databases, roles and Secrets."""

import os

from tidegate.cluster.access import PLATFORM, STORES, Cluster
from tidegate.cluster.fingerprints import files_in, fingerprint
from tidegate.cluster.programs import run
from tidegate.cluster.stores import KEYS_SECRET


def apply(cluster: Cluster) -> bool:
    """Apply, unless the files, the stores' volumes and the Secrets are as the last apply left them."""
    stamp = cluster.state / "terraform-applied"
    # Taken first, so that a file saved during the apply counts as changed next time.
    inputs = inputs_fingerprint(cluster)
    if stamp.exists() and stamp.read_text() == inputs + _stores_version(cluster) + secrets_version(cluster):
        return False
    stamp.unlink(missing_ok=True)

    terraform = ("terraform", f"-chdir={cluster.root / 'terraform/local'}")
    quiet = ("-input=false", "-no-color")
    env = {"TF_DATA_DIR": str(cluster.state / "terraform"), "TF_IN_AUTOMATION": "1"}
    backend = f"-backend-config=path={cluster.state / 'terraform.tfstate'}"
    # The versions are exact, so -upgrade only lets a changed pin replace the one in the lock file.
    run(*terraform, "init", *quiet, "-upgrade", "-reconfigure", backend, env=env)
    with cluster.forward("postgres", 5432) as postgres_port, cluster.forward("minio", 9000) as minio_port:
        run(
            *(*terraform, "apply", *quiet, "-auto-approve"),
            *(f"-var=kubeconfig={cluster.kubeconfig}", f"-var=kube_context={cluster.context}"),
            *(f"-var=postgres_port={postgres_port}", f"-var=minio_port={minio_port}"),
            env=env,
        )
    stamp.write_text(inputs + _stores_version(cluster) + secrets_version(cluster))
    return True


def inputs_fingerprint(cluster: Cluster) -> str:
    files = files_in(cluster.root / "terraform/local", cluster.root / "terraform/modules")
    variables = sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("TF_VAR_"))
    read = [file for file in files if file.name.removesuffix(".json").endswith((".tf", ".tfvars"))]
    return fingerprint(cluster.root, read, *variables)


def secrets_version(cluster: Cluster) -> str:
    """Changes when a Secret that Terraform made is changed, added or deleted."""
    ours = "--selector=app.kubernetes.io/managed-by=terraform"
    secrets = cluster.get("secrets", f"--namespace={PLATFORM}", ours)["items"]
    return fingerprint(cluster.root, [], *(secret["metadata"]["resourceVersion"] for secret in secrets))


def _stores_version(cluster: Cluster) -> str:
    volumes = cluster.get("persistentvolumeclaims", f"--namespace={STORES}")["items"]
    keys = cluster.get("secret", KEYS_SECRET, f"--namespace={STORES}")
    facts = [keys["metadata"]["resourceVersion"], *(volume["metadata"]["uid"] for volume in volumes)]
    return fingerprint(cluster.root, [], *facts)
