//! The run that the README pictures. `scripts/picture` saves what this prints.

use std::fmt::Write;

use serde_json::json;

use super::terminal::Terminal;
use crate::harness::Ollie;
use crate::model::{call, say};
use crate::session::shell;

const PRICE: &str = "def total(prices, discount):\n    return sum(prices) - discount\n";
const TEST: &str =
    "from price import total\n\n\ndef test_discount():\n    assert total([100, 100], 10) == 180\n";
const PYTEST: &str = "python3 -B -m pytest -q --tb=no -p no:cacheprovider | tail -2";
const ANSWER: &str = "`discount` is a **percentage**, but `total` took it as an amount. Now:\n\n\
    ```python\ntotal([100, 100], 10)  # 180, and not 190\n```";
const COLOURS: [&str; 8] =
    ["#1c1e26", "#f07178", "#a6d189", "#e5c890", "#82aaff", "#ca9ee6", "#81c8be", "#d5d8e0"];
const CELL: (usize, usize) = (9, 19);

fn svg(screen: &vt100::Screen) -> String {
    let rows = screen.contents().lines().count();
    let [width, height] = [82 * CELL.0, (rows + 1) * CELL.1];
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' font-size='15' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace'>\n<rect width='100%' height='100%' rx='8' fill='{}'/>\n",
        COLOURS[0]
    );
    for row in 0..rows {
        let look = |cell: &vt100::Cell| (cell.fgcolor(), cell.bold(), cell.dim());
        let cells: Vec<_> = (0..80).filter_map(|at| Some((at, screen.cell(row as _, at as _)?))).collect();
        for run in cells.chunk_by(|one, other| look(one.1) == look(other.1)) {
            let text: String =
                run.iter().map(|(_, cell)| if cell.has_contents() { cell.contents() } else { " " }).collect();
            let text = text.trim_end().replace('&', "&amp;").replace('<', "&lt;");
            let (colour, is_bold, is_dim) = look(run[0].1);
            let fill = COLOURS[if let vt100::Color::Idx(index) = colour { index as usize % 8 } else { 7 }];
            let style = [(is_bold, " font-weight='bold'"), (is_dim, " opacity='.6'")]
                .map(|(is, style)| if is { style } else { "" })
                .concat();
            let [x, y] = [(run[0].0 + 1) * CELL.0, (row + 1) * CELL.1 + 4];
            if !text.is_empty() {
                writeln!(
                    svg,
                    "<text x='{x}' y='{y}' fill='{fill}'{style} xml:space='preserve'>{text}</text>"
                )
                .unwrap();
            }
        }
    }
    svg + "</svg>"
}

#[test]
fn the_pictured_run_mends_the_test() {
    let ollie = Ollie::new().file("project/price.py", PRICE).file("project/test_price.py", TEST).up();
    let edit = json!({"path": "price.py", "old": "    return sum(prices) - discount", "new": "    return sum(prices) * (100 - discount) / 100"});
    ollie.model.script([shell(PYTEST), call("file_edit", edit), shell(PYTEST), say(ANSWER)]);
    let terminal = Terminal::open(&ollie, "exec ollie -c name=discount 'Make the tests pass.'");
    terminal.shows("1 failed").shows("1 passed").shows("price.py +1 -1\n\n>\n");
    println!("\n{}", svg(terminal.emulator().screen()));
}
