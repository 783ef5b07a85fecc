//! Templates. Only the first shard's decide what an add creates. The others have copies for their
//! bounds, and the steward mends any that is missed here.

use std::sync::Arc;

use futures_util::future::join_all;

use super::sender::TaskSender;
use super::tasks::Task;
use crate::catalog::{Command, Template};
use crate::error::Result;
use crate::service::access::{PrefixPermit, TemplatePermit};
use crate::service::backend::Consistency;
use crate::service::info::TemplateInfo;

pub(in crate::service) struct Templates {
    pub(super) sender: Arc<TaskSender>,
}

impl Templates {
    pub(in crate::service) async fn set(
        &self,
        permit: &TemplatePermit,
        template: Template,
    ) -> Result<TemplateInfo> {
        let prefix = permit.prefix().clone();
        let info = self.sender.change(0, &Task::SetTemplate(prefix.clone(), template)).await?;
        self.tell_the_others(Command::SetTemplate { prefix, template }).await;
        Ok(info)
    }

    pub(in crate::service) async fn list(
        &self,
        filters: &PrefixPermit,
        consistency: Consistency,
    ) -> Result<Vec<TemplateInfo>> {
        self.sender
            .read(0, &Task::ListTemplates { prefixes: filters.prefixes().to_vec(), consistency })
            .await
    }

    pub(in crate::service) async fn delete(&self, permit: &TemplatePermit) -> Result<()> {
        let delete = Command::DeleteTemplate { prefix: permit.prefix().clone() };
        self.sender.change_once::<()>(0, &Task::Execute(delete.clone())).await?;
        self.tell_the_others(delete).await;
        Ok(())
    }

    async fn tell_the_others(&self, command: Command) {
        let (task, shards) = (Task::Execute(command), &self.sender.shards);
        let others = (1..shards.count()).filter(|&shard| shards.is_up(shard));
        join_all(others.map(|shard| self.sender.change::<()>(shard, &task))).await;
    }
}
