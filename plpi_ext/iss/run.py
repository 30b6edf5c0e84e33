"""A whole run: train unless a model is given, decode each site, then write the outputs."""

import hashlib
import json
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mmengine.config import Config
from tqdm import tqdm

from plpi_ext.core.ranks import from_all_ranks, from_first_rank, own_share, rank, world_size
from plpi_ext.engine.config_files import load_config
from plpi_ext.engine.progress import runner_in, train_with_bar
from plpi_ext.errors import InputError, UnreadableImage
from plpi_ext.io.atomic import write_json
from plpi_ext.io.codebooks import read_counts
from plpi_ext.io.formats import read_record
from plpi_ext.io.locks import holding
from plpi_ext.iss.channel_order import check_channel_order
from plpi_ext.iss.experiment import Experiment, open_experiment
from plpi_ext.iss.inference import find_checkpoint, load_model
from plpi_ext.iss.metrics import Summary
from plpi_ext.iss.outputs import write_tables
from plpi_ext.iss.reads import ReadCaller
from plpi_ext.iss.report import write_report
from plpi_ext.iss.site_results import FORMAT_VERSION, SiteResult, decode_site
from plpi_ext.iss.sites import Site, prepare
from plpi_ext.iss.training import SequencingRunner
from plpi_ext.iss.windows import cut_windows, equalised

TITLE = "In situ sequencing"
CHECKED_WINDOWS = 4


@dataclass(frozen=True)
class Options:
    """The flags of `plpi iss decode` that do not say where the images are."""

    model: str | None = None
    fdr: float = 0.03
    ngs: str | None = None
    calls: str | None = None
    config: str = "iss_plepi"
    cfg_options: Sequence[str] = ()
    iters: int | None = None
    seed: int = 0
    resume: bool = False
    trust_channels: bool = False

    def __post_init__(self) -> None:
        if self.model and (self.calls or self.iters or self.cfg_options):
            raise InputError("a model is not trained again, so leave out calls, iters and options")
        if self.seed < 0 or (self.iters is not None and self.iters < 1):
            raise InputError("seed must be at least 0, and iters at least 1")


class Run:
    """The folder `out`. Nothing is written to it until the input has passed every check.

    `files` are the flags that `experiment` came from. They go into the saved config, so that
    `plpi train` can run it too.
    """

    def __init__(
        self, experiment: Experiment, out: str | Path, options: Options, **files: Any
    ) -> None:
        self.experiment, self.out, self.options = experiment, Path(out), options
        self._files = files
        self._caller = ReadCaller(experiment.codebook, options.fdr, options.seed)
        self._ngs = read_counts(options.ngs, experiment.letters) if options.ngs else None
        if self._ngs is not None and self._ngs.keys().isdisjoint(experiment.codebook.barcodes):
            raise InputError(f"{options.ngs} has none of the codebook's barcodes")
        self._record = self.out / "run.json"
        self._identity = self._describe()
        self.skipped: dict[str, str] = {}  # sites that could not be read, with the cause

    def _describe(self) -> dict[str, Any]:
        """What a resumed run must share with its folder."""
        free = ("ngs", "resume", "trust_channels")
        identity = {key: value for key, value in asdict(self.options).items() if key not in free}
        if self.options.model:
            weights = find_checkpoint(self.options.model).read_bytes()
            identity["model"] = hashlib.sha256(weights).hexdigest()
        identity["images"] = self._files.get("images")
        identity |= dict(channels=self.experiment.channels.roles, letters=self.experiment.letters)
        identity |= dict(codebook=self.experiment.codebook.digest, plpi_format=FORMAT_VERSION)
        return dict(json.loads(json.dumps(identity)))

    def _check_folder(self) -> None:
        if not self._record.exists():
            names = ("reads.csv", "cells.csv", "metrics.json", "report.html", "config.py", "iter_*")
            if taken := [path for name in names for path in self.out.glob(name)]:
                raise InputError(f"{taken[0]} belongs to something else; choose another --out")
            return
        if not self.options.resume:
            raise InputError(
                f"{self.out} already holds a run; pass --resume to go on with it, "
                "or choose another --out"
            )
        earlier = read_record(self._record, FORMAT_VERSION)
        for key, value in self._identity.items():
            if earlier.get(key) != value:
                raise InputError(
                    f"cannot resume {self.out}: it was started with another setting of {key}. "
                    f"Choose another --out; --model {self.options.model or self.out} saves training"
                )
        if (self.out / "cells.csv").exists() and self.experiment.sites[0].read_cells() is None:
            raise InputError(f"cannot resume {self.out} without the cell masks that it had")

    def _config(self) -> Config:
        options = self.options
        cfg = load_config(options.config, options.cfg_options)
        if cfg.get("runner_type") != "SequencingRunner":
            raise InputError(f"config {options.config} is not a sequencing config")
        flags = dict(self._files, calls=options.calls, trust_channels=options.trust_channels)
        cfg.sequencing.update({key: value for key, value in flags.items() if value})
        cfg.randomness = dict(seed=options.seed)
        if options.iters:
            hook = cfg.custom_hooks[0]
            hook.update({key: min(hook[key], options.iters // 3) for key in ("burn_in", "ramp")})
            cfg.train_cfg.max_iters = options.iters
        return cfg

    def _train(self) -> None:
        cfg = self._config()
        if self.options.model or (self.out / f"iter_{cfg.train_cfg.max_iters}.pth").exists():
            return
        print("Reading and aligning the training sites", flush=True)
        runner = runner_in(SequencingRunner, cfg, self.out, self.experiment)
        from_first_rank(lambda: write_json(self._record, self._identity))
        train_with_bar(runner)

    def _saved(self, site: Site) -> Path:
        return self.out / "sites" / f"{quote(site.name, safe='')}.npz"

    def _is_finished(self, site: Site) -> bool:
        saved = self._saved(site)
        if not (self.options.resume and saved.exists()):
            return False
        return bool(SiteResult.load(saved).about["fingerprint"] == site.fingerprint())

    def _decode(self) -> dict[str, str]:
        """Decode this process's share of the sites. Returns why some could not be read."""
        model = load_model(find_checkpoint(self.options.model or self.out), self.experiment)
        sites, faults = self.experiment.sites, {}
        todo = from_first_rank(lambda: [n for n, s in enumerate(sites) if not self._is_finished(s)])
        checked = self.options.trust_channels or not self.options.model
        progress = dict(total=len(sites), initial=len(sites) - len(todo), disable=rank() > 0)
        with tqdm(desc="Decoding", unit="site", **progress) as bar:
            for site in (sites[number] for number in own_share(todo)):
                try:
                    with prepare(site, self.out) as prepared:
                        if not checked and (windows := cut_windows(prepared, CHECKED_WINDOWS)):
                            checked = check_channel_order(equalised(windows)[0], self.experiment)
                        result = decode_site(site, prepared, model, self._caller)
                except UnreadableImage as error:
                    faults[site.name] = str(error)
                else:
                    if not self._record.exists():
                        write_json(self._record, self._identity)
                    result.save(self._saved(site))
                bar.update(min(world_size(), len(sites) - bar.n))
        return faults

    def results(self) -> Iterator[SiteResult]:
        decoded = (site for site in self.experiment.sites if site.name not in self.skipped)
        return (SiteResult.load(self._saved(site)) for site in decoded)

    def _write_outputs(self, title: str) -> dict[str, Any]:
        if len(self.skipped) == len(self.experiment.sites):
            raise InputError(next(iter(self.skipped.values())))
        summary = Summary(self.experiment.codebook, self._ngs, self.skipped)
        write_tables(self.out, self.results(), summary)
        letters = self.experiment.letters
        write_report(self.out / "report.html", title, summary, letters, self.options.fdr)
        return summary.metrics()

    def finish(self, title: str = TITLE) -> dict[str, Any]:
        """Do whatever the folder lacks, and return the metrics."""
        with holding(self.out):
            from_first_rank(self._check_folder)
            self._train()
            self.skipped = dict(sorted(ChainMap(*from_all_ranks(self._decode())).items()))
            return from_first_rank(lambda: self._write_outputs(title))


def decode_files(
    images: str,
    out: str | Path,
    channels: str | None = None,
    codebook: str | None = None,
    cells: str | None = None,
    letters: Sequence[int] | None = None,
    title: str = TITLE,
    **options: Any,
) -> dict[str, Any]:
    """What `plpi iss decode` does. Returns the metrics; `options` are those of `Options`."""
    files: dict[str, Any] = dict(
        images=images, channels=channels, codebook=codebook, letters=letters
    )
    experiment = open_experiment(cells=cells, **files)
    run = Run(experiment, out, Options(**options), **files)
    print(
        f"Sites: {len(experiment.sites)}. Barcodes: {len(experiment.codebook.barcodes):,}. "
        f"The cycles show their letters {', '.join(str(n + 1) for n in experiment.letters)}.",
        flush=True,
    )
    metrics = run.finish(title)
    print(
        f"Accepted {metrics['accepted_reads']:,} of {metrics['spots']:,} reads, at an estimated "
        f"false discovery rate of {metrics['estimated_fdr']:.1%}. See {run.out / 'report.html'}"
    )
    if run.skipped:
        raise InputError(
            f"the tables lack {len(run.skipped)} of {len(experiment.sites)} sites; mend their "
            f"files and pass --resume: {'; '.join(run.skipped.values())}"
        )
    return metrics
