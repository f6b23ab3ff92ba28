"""Compiled models as open profiles."""

from npuscope.decoders.ge.read import read_models
from npuscope.importer.graphs import graph_part
from npuscope.limits import Limits
from npuscope.storage.upload_files import list_files
from tests.client import profile_of
from tests.corpus import CORPUS


def profile_of_plans(*models):
    return profile_of(*(graph_part(f"model{number}.om", [model]) for number, model in enumerate(models)))


def real_profile(name):
    return profile_of(graph_part(name, read_models(list_files(CORPUS / "graphs" / name)[0], Limits())))
