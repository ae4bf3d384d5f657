"""Install three top-level folders under other names, which pyproject.toml can't combine with discovery."""

from setuptools import find_packages, setup

FOLDERS = {
    "amodalbench": "amodalbench",
    "amodalbench.configs": "configs",
    "amodalbench.results": "results",
    "amodalbench_methods": "methods",
}

setup(
    package_dir=FOLDERS,
    packages=[*FOLDERS, *(f"{name}.{sub}" for name, path in FOLDERS.items() for sub in find_packages(path))],
    package_data={
        "": ["py.typed", "**/*.yaml", "**/*.csv", "**/*.json", "**/*.jinja", "**/*.md"],
        "amodalbench_methods.silhouette": ["weights.safetensors"],
    },
    include_package_data=False,
)
