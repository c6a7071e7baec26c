//! The files that muxfs adds to the root. `help`, `faults` and `errors` join those of every server.

use std::sync::{Arc, LazyLock};

use namespace::Live;
use ninep::{Directory, Result, Row};

use crate::mux::Mux;
use crate::view::{ViewDir, rehearse};

pub struct Own {
    pub mux: Arc<Mux>,
    pub views: Arc<ViewDir>,
}

impl Directory for Own {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Own>>> = LazyLock::new(|| {
            let row = Row::<Own>::new;
            vec![
                row("help", "this tree, a line a file")
                    .status(|own| async move { Ok(ninep::help::<Own>("") + &own.mux.help().await) })
                    .costly(),
                row("ns", "the mount table as a bind script; write mount, bind or unmount lines")
                    .status(|own| async move { Ok(own.live().current().script()) })
                    .control(|own, lines| async move {
                        own.live().run(&own.mux.dialer, "ns".as_ref(), &lines).await
                    }),
                row("errors", "the latest refusals: time, path, message")
                    .status(|own| async move { Ok(own.mux.faults(&own.mux.notes.text()).await) })
                    .costly(),
                row("faults", "the same without refusals: outages, and mistakes in your files")
                    .status(|own| async move { Ok(own.mux.faults("").await) })
                    .costly(),
                row("view.try", "write a view's name, read the names in its root")
                    .query(|own, name| rehearse(own.mux.clone(), name))
                    .limit(4096),
                row(".view", "what each session's tools see, under its key; it lists none")
                    .mount(|own| own.views.clone().into_node()),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

impl Own {
    pub fn new(mux: Arc<Mux>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { views: ViewDir::new(mux.clone())?, mux }))
    }

    pub fn live(self: &Arc<Self>) -> &Arc<Live> {
        self.mux.main(|| self.clone().into_node())
    }
}
