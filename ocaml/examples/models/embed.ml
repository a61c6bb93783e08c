(* Embeds each line of a file, and finds those nearest in meaning to a query. *)

open Models
module Nx = Nx_array
module Ops = Nx.Ops

let query = ref None
let output = ref None
let top = ref 5

(* The tokens that are embedded together, padding included. *)
let batch_tokens = 4096

(* Sentences of about one length go together, so that little is padding. *)
let embed_all model sentences =
  let length i = Array.length sentences.(i) in
  let order = Array.init (Array.length sentences) Fun.id in
  Array.stable_sort (fun i j -> compare (length j) (length i)) order;
  let embed members =
    Nx.tidy @@ fun () ->
    Bert.embed model (Array.map (Array.get sentences) members)
    |> Nx.to_device Nx.Device.host
  in
  let rec batches finished first =
    if first = Array.length order then List.rev finished
    else
      let most = max 1 (batch_tokens / max 1 (length order.(first))) in
      let count = min most (Array.length order - first) in
      batches (embed (Array.sub order first count) :: finished) (first + count)
  in
  let sorted = Ops.concat ~axis:0 (batches [] 0) in
  let order = Array.map Int64.of_int order in
  let order = Nx.of_array Int64 [| Array.length order |] order in
  Ops.take ~axis:0 ~indices:(Ops.argsort order) sorted

let read_lines file =
  let lines = List.rev (String.split_on_char '\n' (Text.read file)) in
  let lines = match lines with "" :: others -> others | all -> all in
  if List.for_all (fun line -> String.trim line = "") lines then
    failwith (file ^ " has no text");
  Array.of_list (List.rev_map String.trim lines)

(* The rows have length 1, so their products are cosines. *)
let print_nearest lines embeddings wanted =
  let cosines = Ops.Infix.(embeddings *@ Nx.index ~axis:0 0 wanted) in
  Nx.to_array (Ops.argsort ~descending:true cosines)
  |> Array.to_seq |> Seq.map Int64.to_int
  |> Seq.filter (fun i -> lines.(i) <> "")
  |> Seq.take !top
  |> Seq.iter @@ fun i ->
     Printf.printf "%.3f  %d: %s\n" (Nx.get cosines [| i |]) (i + 1) lines.(i)

let main device folder file =
  let folder = Folder.open_ ~model_type:"bert" folder in
  if !query = None && !output = None then failwith "give --query or --output";
  let lines = read_lines file and tokenizer = Folder.tokenizer folder in
  let model = Bert.load ~device folder in
  let encode what text =
    let tokens = Text.encode tokenizer ~special:true text in
    if Array.length tokens > Bert.most_tokens model then
      Printf.ksprintf failwith "%s has %d tokens, and the model takes %d" what
        (Array.length tokens) (Bert.most_tokens model);
    tokens
  in
  let query = Option.map (encode "the query") !query in
  let encode_line i = encode (Printf.sprintf "line %d of %s" (i + 1) file) in
  let embeddings = embed_all model (Array.mapi encode_line lines) in
  Option.iter (fun path -> Nx.Npy.save path embeddings) !output;
  query
  |> Option.iter @@ fun tokens ->
     print_nearest lines embeddings (embed_all model [| tokens |])

let () =
  let set option = Arg.String (fun text -> option := Some text) in
  Command.run
    ~usage:
      "Usage: embed MODEL_FOLDER FILE [OPTION...]\n\
       Embeds each line of FILE with a BERT, such as all-MiniLM-L6-v2."
    [
      ("--query", set query, "TEXT Print the lines nearest to this");
      ("--top", Command.positive top, "N How many of them (default 5)");
      ("--output", set output, "FILE.npy Save a row for each line");
    ]
    main
