"""BAGLS (Gómez et al. 2020): endoscopy frames `N.png` with masks `N_seg.png` and descriptions `N.meta`."""

from pathlib import Path

import pandas as pd
from natsort import natsorted

from vfml.datasets.cohort import Cohort, make_cohort
from vfml.datasets.video import MASK_ENDING, read_sidecar
from vfml.errors import InputError
from vfml.store.settings import remembered


@remembered
def read_bagls(path: Path | str, *, native_split: bool = False) -> Cohort:
    """Every frame below `path`, with its recording ("Video Id") as the subject.

    A frame without a description could come from any recording of its folder, so that whole folder is kept for
    training whenever another folder can supply the hold-out. `native_split` holds out the folder `test`.
    """
    root = Path(path)
    images = natsorted(image for image in root.rglob("[!.]*.png") if not image.stem.endswith(MASK_ENDING))
    if not images:
        raise InputError(f"dataset.path={root} holds no frames (N.png with N_seg.png). Name the folder of BAGLS.")
    rows = []
    faults: list[str] = []
    for image in images:
        name, meta = image.relative_to(root), image.with_suffix(".meta")
        try:
            described = read_sidecar(meta) if meta.exists() else {}
        except InputError as error:
            faults += error.faults
            continue
        video = described.get("Video Id")
        subject = f"frame-{name.as_posix()}" if video is None else f"video-{video}"
        rows.append((name.as_posix(), subject, described.get("Camera"), name.parent.as_posix(), video is None))
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), ["path", "subject", "device", "folder", "anonymous"])
    folder, anonymous = frame.pop("folder"), frame.pop("anonymous").astype(bool)
    if native_split:
        tested = folder.str.contains(r"(?:^|/)test(?:/|$)")
        if tested.all() or not tested.any():
            faults.append(f"dataset.native_split needs the folders training and test inside {root}.")
        frame["split"] = tested.map({True: "test", False: "train"})
    else:
        doubtful = anonymous.groupby(folder).transform("any")
        frame["split"] = (anonymous if doubtful.all() else doubtful).map({True: "train", False: None})
    return make_cohort(frame, name="bagls", labelled=False, folder=root, keep=["subject"], source=root, faults=faults)
