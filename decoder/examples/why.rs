//! Prints what sets the slowest spans of a name apart from the rest.
//!
//! Usage: `why TRACE NAME [CONDITION...]`, as in `why engine.rtape match venue=C`.

use ringtape_decoder::{Filter, Trace, stats::why::Above};
use std::{error::Error, time::Duration};

fn main() -> Result<(), Box<dyn Error>> {
    print!("{}", answer(&Vec::from_iter(std::env::args().skip(1)))?);
    Ok(())
}

pub(crate) fn answer(arguments: &[String]) -> Result<String, Box<dyn Error>> {
    let [path, name, conditions @ ..] = arguments else {
        return Err("usage: why TRACE NAME [CONDITION...]".into());
    };
    let filter = conditions.iter().try_fold(Filter::all(), |filter, it| filter.matching(it))?;
    let trace = Trace::open(path)?;
    let why = trace.why(name, Above::default(), &filter)?;

    let tail = &why.tail;
    let [above, mean] = [tail.above_ns, tail.means[0]].map(Duration::from_nanos);
    let mut text = format!("{} spans above {above:?} take {mean:?} on average\n", tail.count);
    for child in &tail.findings.parts {
        let path = [std::slice::from_ref(&why.name), &child.path].concat().join(" > ");
        text += &format!(
            "{:.0}% of the extra time is in {}\n",
            child.share * 100.0,
            path.escape_debug()
        );
    }
    let proven = tail.findings.fields.iter().map(|it| (it, ""));
    let shared = tail.findings.shared.iter().map(|it| (it, ", perhaps by chance"));
    for (pattern, doubt) in proven.chain(shared) {
        let (relation, value) = &pattern.value;
        let condition = format!("{}{}{value}", pattern.field.name, relation.as_str());
        let [slow, rest] = [pattern.tail_share, pattern.rest_share].map(|share| share * 100.0);
        text +=
            &format!("{slow:.0}% have {}, against {rest:.0}%{doubt}\n", condition.escape_debug());
    }
    if tail.too_few {
        text += "there are too few spans to tell which values matter\n";
    }
    why.warnings.iter().chain(&trace.take_remarks()).for_each(|remark| eprintln!("{remark}"));
    Ok(text)
}
