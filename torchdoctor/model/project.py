"""What the user's project asks for, where the examined environment is that project's."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchdoctor.model.packages import Requirement

UNNAMED_SOURCE = "its own"  # in place of the name of an index: a URL, or an index that has no name


@dataclass(frozen=True)
class Dependency:
    """One entry of a manifest, a requirements file or a script's metadata, which applies to this machine."""

    name: str  # canonical
    specifier: str = ""  # as pip writes it, whatever the manifest's own notation
    file: str = ""
    group: str = ""  # a dependency group, or a feature of pixi's
    extra: str = ""  # the project's extra that lists it
    extras: tuple[str, ...] = ()  # those that it asks of the package
    condition: str = ""  # a marker, or pixi's platform
    has_alternatives: bool = False  # its list has another entry for it, for other machines
    index: str = ""  # the name of the index that it is sent to
    path: str = ""  # the local wheel or folder that it comes from, as the manifest gives it
    has_url: bool = False  # a manifest takes it from a repository, a file's address or its workspace
    conda: bool = False  # the name is that of a conda package
    is_constraint: bool = False  # it limits the version, and does not ask for the package
    is_in_composite: bool = False  # its group also includes another group
    has_options: bool = False  # pixi's entry says more than a version, such as a build, a channel or an index

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.name, self.specifier, extras=self.extras)

    @property
    def is_optional(self) -> bool:
        return bool(self.extra or self.group)

    @property
    def is_required(self) -> bool:
        """Whether every install of the project has the package."""
        return not (self.is_optional or self.is_constraint)


@dataclass(frozen=True)
class Project:
    """The dependencies and files of the user's project. `Tools` names its manager and its manifest."""

    dependencies: tuple[Dependency, ...] = ()  # from the manifests, environment.yml and the requirements files
    members: tuple[str, ...] = ()  # the manifests of a workspace's other projects
    locked: dict[str, str] = field(default_factory=dict)  # by name; empty where the lock has several versions
    indexes: dict[str, str] = field(default_factory=dict)  # their URLs, by name
    index_options: tuple[str, ...] = ()  # words for pip, without logins, that take packages from where the project does
    has_login: bool = False  # one was taken out of those words, or they hold a ${VARIABLE}
    uv_options: tuple[str, ...] = ()  # those words for uv, which has some of the indexes already
    uv_folder: str = ""  # for uv's --project, where a command needs the settings that are there
    rival_indexes: tuple[str, ...] = ()  # the requirements files that name different private indexes
    sources: dict[str, str] = field(default_factory=dict)  # for packages from elsewhere: the index, if one can be named
    constraints: tuple[Dependency, ...] = ()  # the installer's own, such as those of PIP_CONSTRAINT
    manager_version: str = ""  # where a command depends on it
    environment: str = ""  # which of pixi's this is
    requirements_file: str = ""
    has_hashes: bool = False  # that file does
    pyproject: str = ""  # one that has `project.dependencies`, where no manager has made the environment
    environment_file: str = ""
    has_pip_list: bool = False  # that file does
    dockerfile: str = ""
    unreadable: dict[str, str] = field(default_factory=dict)  # why, by file
    off_lock: tuple[str, ...] = ()  # the packages that are installed otherwise than the lock file has them
    unlocked: tuple[str, ...] = ()  # and those that it does not have
