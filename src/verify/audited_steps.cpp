#include "verify/audited_steps.h"

#include <algorithm>

#include "engine/batches.h"
#include "lockstep/audit.h"

namespace lockstep::verify {

AuditedSteps audit_steps(const Model& model, const Values& starting,
                         const std::optional<engine::OptimizerState>& trained,
                         const TrainingSettings& settings, const Device& device,
                         const std::function<void()>& now_and_then) {
  Audit audit;
  engine::EngineSettings sizes{{settings.batch, settings.t_len, model.lattice}};
  sizes.on_layer = [&](const std::string& layer) {
    audit.enter_layer(layer);
    now_and_then();
  };
  const auto engine = engine::make_reference_engine(model, sizes, device, settings.precision);

  engine::Batches batches(sizes.grid, settings.seed, settings.steps);
  for (int step = 0; step < std::min(settings.audit_steps, settings.steps); ++step) {
    audit.enter_step(step);
    if (step == 0) engine->restart(starting);
    engine->feed(step, batches.draw(1));
    engine->step();
  }
  if (trained) {
    // At the full rate: the schedule ends near zero, where a wrong update would not show.
    const int forms = static_cast<int>(engine->update_methods().size());
    audit.enter_step(trained->steps);
    engine->restart(model.values);
    engine->resume(*trained);
    engine->feed(0, engine::repeated_batch(sizes.grid, settings.seed + 2, forms));
    engine->step();
    for (int form = 1; form < forms; ++form) {
      engine->choose_update_method(form);
      engine->run(engine::Part::kUpdate);
    }
  }
  return {audit.record(), audit.reproducers()};
}

}  // namespace lockstep::verify
