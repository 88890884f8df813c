"""Train the shipped classifier: train_shipped_classifier.py SCRATCH_FOLDER, after train_shipped_bridge.py.

It leaves classifier.safetensors in SCRATCH_FOLDER, which belongs in storehouse/models/weights/.
"""

import sys
from pathlib import Path

from storehouse import Store
from storehouse.jobs.train_classifier import fold_bridges

scratch = Path(sys.argv[1])
store = Store(scratch / "training.db")

# Between them, these have never seen any one DFT pair. The held-out bridge adds alloys and other faces.
folds = [scratch / f"fold{number}.safetensors" for number in range(4)]
if not all(path.exists() for path in folds):
    trained = fold_bridges(store._database(), len(folds), "model NOT LIKE 'CHGNet%'", 0, "cpu", True)
    for bridge, path in zip(trained, folds, strict=True):
        store.save_model(bridge.name, path, force=True)

bridges = [str(path) for path in (*folds, scratch / "held_out.safetensors")]
print(report := store.train_classifier(bridges=bridges, device="cpu"))
store.save_model(report.name, scratch / "classifier.safetensors", force=True)
