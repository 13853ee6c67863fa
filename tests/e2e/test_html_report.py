"""The HTML report, as headless Chromium lays it out."""

import re
import unittest

from chromium import PROGRAM, Chromium
from made_up_diagnoses import diagnosis_of
from made_up_runs import CompareTestCase, fail_check, flip_loss_bit, manifest_of

MARKUP = '<img src=x onerror="document.title=1"> & <script>|'
NAMES = ("lstm", "gru", "a_model_with_a_very_long_name_" * 3)

# The colour of each element that holds text, and that of the nearest background behind it.
TEXT_COLOURS = """
[...document.querySelectorAll('body *')]
  .filter(e => [...e.childNodes].some(n => n.nodeType == Node.TEXT_NODE && n.data.trim()))
  .map(e => {
    let behind = e;
    while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') {
      behind = behind.parentElement;
    }
    const style = getComputedStyle(e);
    return [e.tagName == 'text' ? style.fill : style.color,
            getComputedStyle(behind).backgroundColor];
  })
"""
CLIPPED_LABELS = """
[...document.querySelectorAll('svg text')].filter(text => {
  const [label, chart] = [text, text.closest('svg')].map(e => e.getBoundingClientRect());
  return label.left < chart.left || label.right > chart.right;
}).map(text => text.textContent)
"""


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def contrast(colours):
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@unittest.skipUnless(PROGRAM, "Chromium is not installed")
class HtmlReport(CompareTestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Chromium()
        cls.addClassCleanup(cls.browser.close)

    def setUp(self):
        super().setUp()
        self.browser.emulate()
        bad = manifest_of(NAMES, step_seconds=0.008, torch="2.14.1")
        flip_loss_bit(bad["models"][0], 9)
        bad["models"][0]["losses"][-1] *= 1.0005
        fail_check(bad["models"][1])
        self.write_run("fleet/bad", bad)
        for name in ("a", "b"):
            self.write_run(f"fleet/{name}", manifest_of(NAMES))

    def open_report(self, *runs, code=1):
        self.compare(*runs, "--html", "report.html", code=code)
        page = self.root / "report.html"
        self.assertEqual(self.browser.open(page), [page.as_uri()], "it must load nothing else")

    def each(self, selector, expression="e.textContent"):
        return self.browser.evaluate(
            f"[...document.querySelectorAll('{selector}')].map(e => {expression})"
        )

    def test_a_pair_has_the_verdict_first_and_then_every_figure(self):
        self.open_report("fleet/a", "fleet/bad")
        self.assertRegex(self.each("body", "e.innerText")[0], r"^✗ Verdict: differ \(fail\)")
        self.assertEqual(self.each("#speed .figure"), ["takes 4.00× as long"] * 3)
        self.assertGreater(min(self.each("#speed .bar", "e.offsetWidth")), 10)
        self.assertEqual(self.each("#losses svg", "e.querySelectorAll('.curve').length"), [2] * 3)
        self.assertGreater(min(self.each("#losses .curve", "e.getBBox().height")), 50)
        ticks = self.each("#differences svg text")
        self.assertEqual(ticks[:3], ["1e-08", "1e-06", "1e-04"])
        self.assertIn("✗ 25", self.each("#checks .figure"))
        self.assertEqual(self.each("#setup td"), ["torch", "2.11.0", "2.14.1"])

    def test_only_the_failed_layer_is_drawn_beyond_its_budget(self):
        self.open_report("fleet/bad")
        beyond = "e.querySelector('.dot').offsetLeft > e.querySelector('.mark').offsetLeft"
        self.assertEqual(self.each("#checks .track", beyond), [False] * 3 + [True] + [False] * 2)

    def test_nothing_rests_on_colour_alone(self):
        self.open_report("fleet")
        self.assertEqual(
            self.each("#grid tbody tr"), ["fleet/bad (slow)✗✗✗=", "fleet/a====", "fleet/b===="]
        )
        dashes = self.each(
            "#losses figure:first-child .curve", "getComputedStyle(e).strokeDasharray"
        )
        self.assertEqual(len(set(dashes)), 2)

    def test_a_fleet_leads_with_its_bad_machines_and_folds_the_rest_away(self):
        self.open_report("fleet")
        self.assertEqual(self.each("h2")[0], "What to do")
        self.assertRegex(self.each("header p")[1], r"^Compared on \d{4}-\d\d-\d\d$")
        self.assertEqual(self.each("#machines .dots > :first-child"), ["fleet/bad"])
        self.assertEqual(self.each("#machines .figure")[0], "takes 4.00× as long")
        self.assertEqual(self.each("#grid tbody tr", "e.checkVisibility()"), [True, False, False])

    def test_a_card_that_passes_but_is_hot_or_corrects_errors_is_not_folded_away(self):
        cards = [diagnosis_of(number, celsius=80 if number == 1 else 60) for number in range(4)]
        cards[2]["machine"] |= {"ecc_before": {"corrected": 0}, "ecc_after": {"corrected": 2}}
        for number, manifest in enumerate(cards):
            self.write_run(f"cards/{number}", manifest)
        self.open_report("cards", code=0)
        shown = self.each("#grid tbody tr", "e.checkVisibility() && e.textContent.slice(0, 5)")
        self.assertEqual(shown, ["node1", "node2", False, False])
        self.assertIn("80 °C; its kind has 60", self.each("#actions td"))
        self.assertNotIn("seed", self.each("body", "e.innerText")[0])

    def test_every_kind_of_report_fits_a_phone(self):
        self.browser.emulate(width=360)
        for runs in (["fleet/bad"], ["fleet/a", "fleet/bad"], ["fleet"], ["fleet/a", "fleet"]):
            self.open_report(*runs)
            self.each("details", "e.open = true")
            self.assertEqual(self.each("html", "e.scrollWidth - e.clientWidth"), [0], runs)
            self.assertEqual(self.browser.evaluate(CLIPPED_LABELS), [])

    def test_text_stands_out_in_light_and_dark(self):
        for runs, code in ((["fleet"], 1), (["fleet/a", "fleet/b"], 0), (["fleet/a", "none"], 2)):
            self.open_report(*runs, code=code)
            for scheme in ("light", "dark"):
                self.browser.emulate(scheme=scheme)
                (page,) = self.each("body", "getComputedStyle(e).backgroundColor")
                self.assertEqual(luminance(page) < 0.5, scheme == "dark")
                worst = min(self.browser.evaluate(TEXT_COLOURS), key=contrast)
                self.assertGreaterEqual(contrast(worst), 4.5, worst)  # WCAG's level AA

    def test_text_from_the_runs_stays_text(self):
        manifest = manifest_of([MARKUP], device_name=MARKUP, warnings=[MARKUP])
        model = manifest["models"][0]
        fail_check(model)
        model["verification"]["checks"][1].update(budget=MARKUP, path=MARKUP)
        model["verification"]["checks"][1]["layers"][1].update(layer=MARKUP, tensor=MARKUP)
        runs = [self.write_run(MARKUP, manifest), self.write_run("x", manifest_of([MARKUP]))]
        for arguments in (runs[:1], runs, [*runs, self.write_run("y", manifest_of([MARKUP]))]):
            self.open_report(*arguments)
            self.assertEqual(self.each("img, script, [onerror]"), [])
            self.assertEqual(self.each("#models td:first-child"), [MARKUP])
