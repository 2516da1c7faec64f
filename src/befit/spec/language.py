"""The models that read and draft copy."""

from befit.spec.fields import Section


class LanguageSections(Section):
    pass
