external obstacles :
  Language.kernel ->
  int array ->
  int array option ->
  Run.argument array ->
  string option list = "nx_ml_kernel_obstacles"

let report kernel ~grid ?group arguments =
  let reasons = obstacles kernel grid group (Array.of_list arguments) in
  List.combine (Run.report kernel) reasons
