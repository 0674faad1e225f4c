# Directories of negative images, with neither wires nor fittings, for training the shipped models.
# `caliterra` is held out, to count false positives on an unseen site.
os = __import__('os')  # see ttpla.py
site_root = f'{os.environ.get("PLINSPECT_DATA") or "data"}/no-wires'
wire_free_sites = [
    f'{site_root}/{site}' for site in ('boruszyn', 'garfield', 'kit_ais', 'seneca', 'udacity')
]
optional_sites = [f'{site_root}/{site}' for site in ('nitr', 'obriens', 'old_orchard', 'yetgin')]
all_wire_free_sites = [*wire_free_sites, *filter(os.path.isdir, optional_sites)]
del site_root, optional_sites
