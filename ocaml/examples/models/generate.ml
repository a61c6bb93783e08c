(* Answers a prompt with a Llama, by its likeliest token each time. *)

open Models
module Nx = Nx_array
module Ops = Nx.Ops

let most_tokens = ref 128
let format = ref Weights.Stored
let is_raw = ref false
let is_scored = ref false

(* A long prompt is read so many tokens at a time, since attention needs memory
   for each of those by each before it. *)
let batch_tokens = 256

(* Calls [f] on the position and the states of each batch, in turn. *)
let read_batches text tokens f =
  for k = 0 to (Array.length tokens - 1) / batch_tokens do
    let first = k * batch_tokens in
    let count = min batch_tokens (Array.length tokens - first) in
    let batch = Array.sub tokens first count in
    Nx.tidy_all (fun () -> f first (Llama.read text batch))
  done

let value a = Nx.get (Nx.to_device Nx.Device.host a) [||]

let print_perplexity model tokens =
  let count = Array.length tokens - 1 and total = ref 0. in
  if count = 0 then failwith "a text of one token has no perplexity";
  let text = Llama.start model ~capacity:count in
  let score first states =
    let follower i = Int32.of_int tokens.(first + i.(0) + 1) in
    let followers = Nx.init Int32 [| Nx.dim states 0; 1 |] follower in
    let indices = Nx.to_device (Nx.device states) followers in
    let chances = Ops.log_softmax (Llama.logits model states) in
    let own = Ops.take_along ~axis:1 ~indices chances in
    total := !total +. value (Ops.sum Float64 own)
  in
  read_batches text (Array.sub tokens 0 count) score;
  Printf.printf "%.4f\n" (exp (-. !total /. float count))

let print_answer model tokenizer ~ends prompt =
  let capacity = Array.length prompt + !most_tokens in
  let text = Llama.start model ~capacity and token = ref 0 in
  let choose states =
    let logits = Llama.logits model (Nx.index ~axis:0 (-1) states) in
    token := Int64.to_int (value (Ops.argmax logits))
  in
  read_batches text prompt (fun _ -> choose);
  let start = Unix.gettimeofday () in
  (* It gives how many more tokens the model has read. *)
  let rec from steps =
    if List.mem (string_of_int !token) ends then steps
    else (
      Printf.printf "%s%!" (Text.next tokenizer !token);
      if steps + 1 = !most_tokens then steps
      else (
        read_batches text [| !token |] (fun _ -> choose);
        from (steps + 1)))
  in
  let steps = from 0 in
  print_newline ();
  if steps > 0 then
    Printf.eprintf "%.1f tokens a second\n"
      (float steps /. (Unix.gettimeofday () -. start))

let main device folder prompt =
  let folder = Folder.open_ ~model_type:"llama" folder in
  let tokenizer = Folder.tokenizer folder in
  let tokens =
    match if !is_raw || !is_scored then None else Folder.chat folder prompt with
    | Some chat -> Text.encode tokenizer ~special:false chat
    | None -> Text.encode tokenizer ~special:true prompt
  in
  let count = Array.length tokens in
  let added = if !is_scored then 0 else !most_tokens in
  let limit = Folder.count folder "max_position_embeddings" in
  if count = 0 then failwith "the prompt is empty";
  if added > limit - count then
    Printf.ksprintf failwith
      "the prompt has %d tokens and the answer up to %d, but the model takes \
       %d in all"
      count added limit;
  let ends =
    [ "generation_config.json"; "config.json" ]
    |> List.find_map (fun file -> Folder.find ~file folder "eos_token_id")
    |> Option.fold ~none:[] ~some:(String.split_on_char ',')
  in
  let model = Llama.load ~device !format folder in
  if !is_scored then print_perplexity model tokens
  else print_answer model tokenizer ~ends tokens

let () =
  let choose name = format := List.assoc name Weights.formats in
  Command.run
    ~usage:
      "Usage: generate MODEL_FOLDER PROMPT [OPTION...]\n\
       Answers PROMPT with a Llama, such as SmolLM2-135M-Instruct."
    [
      ( "--tokens",
        Command.positive most_tokens,
        "N The most in the answer (default 128)" );
      ( "--weights",
        Arg.Symbol (List.map fst Weights.formats, choose),
        " Convert the matrices as they load" );
      ("--raw", Arg.Set is_raw, " Continue PROMPT, with no chat template");
      ("--perplexity", Arg.Set is_scored, " Only print PROMPT's perplexity");
    ]
    main
