//! The tables that commands print, as markup.

use super::words::Text;
use crate::print::table::Table;
use maud::{Markup, Render, html};

impl Render for Table {
    fn render(&self) -> Markup {
        let (headings, on_right) = (self.headings(), self.on_right());
        html! {
            div.scroll { table.listing {
                @if let Some(headings) = headings {
                    thead { tr { @for (it, &is_number) in headings.iter().zip(on_right) { th.number[is_number] { (it) } } } }
                }
                tbody {
                    @for row in self.rows() {
                        tr {
                            @if let [remark] = &row[..] {
                                td.aside colspan=(on_right.len()) { (Text::paragraph(remark)) }
                            } @else {
                                @for (cell, &is_number) in row.iter().zip(on_right) {
                                    td.number[is_number] { (Text::cell(cell)) }
                                }
                            }
                        }
                    }
                }
            } }
        }
    }
}
