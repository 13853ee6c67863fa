#pragma once

#include <string_view>

namespace lockstep::report {

// Blue and orange stay apart under every common colour blindness. No meaning rests on colour alone:
// verdicts have a symbol and a word, and series a dash and a shape.
inline constexpr std::string_view kHtmlStyle = R"css(
:root { color-scheme: light dark; --page: #fff; --ink: #1b1f24; --quiet: #57606a; --rule: #d8dee4;
  --s0: #0b62c4; --s1: #b85300; --pass: #0b5cad; --fail: #b3261e; --open: #7a5b00;
  --pass-fill: #e7f1fc; --fail-fill: #fde9e7; --open-fill: #fcf4d6; }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161c; --ink: #e6eaf0; --quiet: #a2acb8; --rule: #333c48;
    --s0: #6cb2ff; --s1: #ffab5e; --pass: #8cc4ff; --fail: #ff9d94; --open: #ecc95c;
    --pass-fill: #14283f; --fail-fill: #41191a; --open-fill: #352c10; } }
* { box-sizing: border-box; }
body { margin: 0 auto; padding: 16px; max-width: 1100px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 26px; }
h2 { margin: 28px 0 6px; font-size: 19px; }
p, ul { margin: 6px 0; }
ul { padding-left: 20px; }
header { padding: 14px 18px; border-left: 6px solid; border-radius: 6px; }
header p { color: var(--ink); margin: 2px 0; }
summary { margin: 8px 0; cursor: pointer; }
.quiet, .legend, footer { color: var(--quiet); font-size: 13px; }
footer { margin-top: 32px; }
.pass { color: var(--pass); } .fail { color: var(--fail); font-weight: 600; } .open { color: var(--open); }
header.pass, .grid .pass { background: var(--pass-fill); }
header.open, .grid .open { background: var(--open-fill); }
header.fail { background: var(--fail-fill); font-weight: 400; }
.grid .fail { background: var(--fail); color: var(--page); }

.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 16px 3px 0; border-bottom: 1px solid var(--rule); text-align: left; white-space: nowrap; }
th { color: var(--quiet); font-weight: 600; }
.number { text-align: right; }
#actions td { vertical-align: top; }
#actions td:nth-child(n+3) { min-width: 130px; white-space: normal; }
#setup td + td, #operators td + td, #operators th { white-space: normal; }
.grid td, .grid thead th { padding: 1px 0; min-width: 24px; text-align: center; border: 1px solid var(--page); }
.grid thead span { writing-mode: vertical-rl; transform: rotate(180deg); font-weight: 400; }
.grid thead th { vertical-align: bottom; }
.grid tbody th { padding: 1px 10px 1px 0; border: 0; min-width: 120px; white-space: normal; font-weight: 400; color: var(--ink); }

.multiples { display: grid; gap: 14px 24px; grid-template-columns: repeat(auto-fill, minmax(240px, 1fr)); }
#checks .multiples { grid-template-columns: repeat(auto-fill, minmax(min(320px, 100%), 1fr)); }
figure { margin: 0; min-width: 0; }
figcaption { font-size: 14px; font-weight: 600; }
svg { display: block; width: 100%; }
svg text { fill: var(--quiet); font-size: 12px; }
.rule { stroke: var(--rule); }
.s0 { color: var(--s0); } .s1 { color: var(--s1); }
.curve { fill: none; stroke: currentColor; stroke-width: 1.3; stroke-linejoin: round; stroke-linecap: round; }
.curve.s1 { stroke-dasharray: 3 3.5; }

.dots { display: grid; grid-template-columns: fit-content(40%) minmax(90px, 1fr) auto; gap: 0 12px;
  max-width: 820px; font-size: 13px; }
.track, .axis { position: relative; min-height: 21px; }
.track { background: linear-gradient(var(--rule), var(--rule)) center / 100% 1px no-repeat; }
.track i, .axis i, .key i { position: absolute; }
.axis i { transform: translateX(-50%); color: var(--quiet); font-size: 11px; font-style: normal; white-space: nowrap; }
.figure { white-space: nowrap; font-variant-numeric: tabular-nums; }
.mark { top: 0; bottom: 0; border-left: 1px solid var(--ink); }
.bar { top: calc(50% - 1.5px); border-top: 3px solid; }
.dot { top: 50%; width: 9px; height: 9px; margin: -4.5px; border-radius: 50%; background: currentColor; }
.dot.s1 { width: 11px; height: 11px; margin: -5.5px; border: 2px solid; border-radius: 0; background: none; transform: rotate(45deg); }
.legend span { display: inline-block; margin-right: 14px; }
.key { position: relative; display: inline-block; width: 36px; margin-right: 6px; vertical-align: middle; border-top: 2px solid; }
.key.s1 { border-top-style: dashed; }
.key .dot { left: 50%; top: -1px; }
@media (max-width: 520px) {
  :is(#speed, #machines) .dots { grid-template-columns: 1fr auto; grid-auto-flow: dense; }
  :is(#speed, #machines) :is(.track, .axis) { grid-column: 1 / -1; } }
)css";

}  // namespace lockstep::report
