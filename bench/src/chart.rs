//! Draws the workloads' costs as an SVG of bars.

use std::fmt::{self, Display};

use crate::contenders::Role;

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 500;
const NAME_WIDTH: usize = 120;
const BAR_WIDTH_MAX: f64 = 240.0;
const ROW_HEIGHT: usize = 19;
const MARGIN: usize = 16;
/// A bar beyond this multiple of the shortest is cut, or it would flatten the rest.
const SPAN_MAX: f64 = 4.0;

/// One workload's bars.
pub struct Panel {
    pub title: String,
    pub bars: Vec<Bar>,
}

/// One contender's cost.
pub struct Bar {
    pub name: String,
    pub role: Role,
    pub micros: f64,
}

/// Panels in rows, each with a scale of its own.
pub struct Chart<'a>(pub &'a [Panel]);

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let height_of = |row: &[Panel]| {
            (row.iter().map(|panel| panel.bars.len()).max().unwrap_or(0) + 2) * ROW_HEIGHT
        };
        let mut top = 2 * MARGIN + ROW_HEIGHT;
        let width = COLUMNS * PANEL_WIDTH + MARGIN;
        let height = top + self.0.chunks(COLUMNS).map(height_of).sum::<usize>();
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="{}" font-size="15" font-weight="bold">Server CPU for each request, in µs: shorter is better</text>"#,
            MARGIN + 12,
        )?;
        for row in self.0.chunks(COLUMNS) {
            for (column, panel) in row.iter().enumerate() {
                let left = MARGIN + column * PANEL_WIDTH;
                writeln!(f, "<g transform=\"translate({left} {top})\">\n{panel}</g>")?;
            }
            top += height_of(row);
        }
        writeln!(f, "</svg>")
    }
}

impl Display for Panel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, r#"<text y="12" font-weight="bold">{}</text>"#, escape(&self.title))?;
        let costs = self.bars.iter().map(|bar| bar.micros);
        let shortest = costs.clone().fold(f64::INFINITY, f64::min);
        let full = costs.fold(0.0, f64::max).min(shortest * SPAN_MAX);
        for (index, Bar { name, role, micros }) in self.bars.iter().enumerate() {
            let (y, width) = ((index + 1) * ROW_HEIGHT, (micros / full).min(1.0) * BAR_WIDTH_MAX);
            let fill = match role {
                Role::Floor => "#444",
                Role::Ours => "#e8710a",
                Role::Peer => "#a8b3bd",
            };
            let decimals = (2.0 - micros.log10().floor()).clamp(0.0, 2.0) as usize;
            let cut = if *micros > full { "… " } else { "" };
            writeln!(
                f,
                r#"<text y="{0}">{1}</text><rect x="{NAME_WIDTH}" y="{y}" width="{width:.0}" height="14" fill="{fill}"/><text x="{2:.0}" y="{0}">{cut}{micros:.decimals$}</text>"#,
                y + 11,
                escape(name),
                NAME_WIDTH as f64 + width + 4.0,
            )?;
        }
        Ok(())
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
