type t = string

let fail format = Printf.ksprintf failwith format

(* [parse] of a file's text, if there is such a file. *)
let with_file t file parse =
  let path = Filename.concat t file in
  if not (Sys.file_exists path) then None
  else
    let text = Text.read path in
    try Some (parse text) with Failure why -> fail "%s: %s" path why

let find ?(file = "config.json") t name =
  Option.join (with_file t file (fun json -> Text.setting ~json name))

(* The first of these settings that is there. *)
let required what parse ?default t names =
  match (List.find_map (find t) names, default) with
  | None, Some value -> value
  | found, _ -> (
      match Option.bind found parse with
      | Some value -> value
      | None ->
          let path = Filename.concat t "config.json" in
          fail "%s: %s must be %s" path (List.hd names) what)

let count ?default t name =
  let positive n = if n > 0 then Some n else None in
  let parse text = Option.bind (int_of_string_opt text) positive in
  required "a positive integer" parse ?default t [ name ]

let divisor t name ~of_ =
  if count t of_ mod count t name = 0 then count t name
  else fail "%s: %s must divide %s" (Filename.concat t "config.json") name of_

let number t names = required "a number" float_of_string_opt t names

let assume ?(file = "config.json") t =
  List.iter @@ fun (name, wanted) ->
  match find ~file t name with
  | Some value when value <> wanted ->
      fail "%s: %s is %s, but this example needs %s" (Filename.concat t file)
        name value wanted
  | _ -> ()

let open_ ~model_type t =
  if not (Sys.file_exists t && Sys.is_directory t) then
    fail "%s is not a folder. Download the model first" t;
  if find t "model_type" = None then
    fail "%s is no model's folder: it has no config.json with a model_type" t;
  assume t [ ("model_type", model_type) ];
  t

let checkpoint t = Nx_array.Checkpoint.open_ t

let tokenizer t =
  match with_file t "tokenizer.json" (fun json -> Text.tokenizer ~json) with
  | Some tokenizer -> tokenizer
  | None -> fail "%s has no tokenizer.json" t

let chat t message =
  let setting = find ~file:"tokenizer_config.json" t in
  (* Older files have a token as a record. *)
  let token name =
    List.find_map setting [ name ^ "/content"; name ]
    |> Option.value ~default:""
  in
  let first = token "bos_token" and last = token "eos_token" in
  (* There may be a list of templates, each with a name. *)
  let rec default k =
    let field name = setting (Printf.sprintf "chat_template/%d/%s" k name) in
    match field "name" with
    | Some "default" -> field "template"
    | Some _ -> default (k + 1)
    | None when k = 0 -> setting "chat_template"
    | None -> fail "%s has chat templates, but none named default" t
  in
  (* Newer folders give the template a file of its own. *)
  let own = with_file t "chat_template.jinja" Fun.id in
  (if own = None then default 0 else own)
  |> Option.map @@ fun template ->
     try Text.chat ~template ~first ~last message
     with Failure why ->
       fail "the chat template of %s fails, and --raw does without: %s" t why
