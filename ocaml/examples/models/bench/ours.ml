(* Our side of `make bench ARGS=models`. It reads one request a line, and
   answers with the seconds that it took and with its result. *)

open Models
module Nx = Nx_array

let device = Nx.Device.(if Sys.argv.(1) = "cuda" then cuda 0 else host)

let bert =
  lazy (Bert.load ~device (Folder.open_ ~model_type:"bert" Sys.argv.(2)))

let llamas =
  let folder = Folder.open_ ~model_type:"llama" Sys.argv.(3) in
  let load format = Llama.load ~device format folder in
  List.map (fun (name, format) -> (name, lazy (load format))) Weights.formats

let on_host a = Nx.to_device Nx.Device.host a

(* As bench.py makes them. *)
let tokens ~first count =
  Array.init count (fun i -> 1000 + ((first + i) * 7919 mod 20000))

let timed f =
  let start = Unix.gettimeofday () in
  let result = f () in
  (Unix.gettimeofday () -. start, result)

let embed count length =
  let model = Lazy.force bert in
  let sentence k = tokens ~first:(k * length) length in
  let sentences = Array.init count sentence in
  let seconds, rows = timed (fun () -> on_host (Bert.embed model sentences)) in
  (seconds, Nx.to_array (Nx.index ~axis:0 (-1) rows))

(* The time is that of the steps, or of the prompt if there are none. *)
let generate weights length steps =
  let model = Lazy.force (List.assoc weights llamas) in
  let text = Llama.start model ~capacity:(length + steps) in
  let next tokens =
    Nx.tidy_all @@ fun () ->
    let last = Nx.index ~axis:0 (-1) (Llama.read text tokens) in
    let logits = Llama.logits model last in
    Int64.to_int (Nx.get (on_host (Nx.Ops.argmax logits)) [||])
  in
  let reading, first = timed (fun () -> next (tokens ~first:0 length)) in
  let chosen = Array.make (steps + 1) first in
  let writing, () =
    timed @@ fun () ->
    for i = 1 to steps do
      chosen.(i) <- next [| chosen.(i - 1) |]
    done
  in
  ((if steps = 0 then reading else writing), Array.map float chosen)

let rec serve () =
  In_channel.input_line stdin
  |> Option.iter @@ fun request ->
     let seconds, result =
       Scanf.sscanf request "%s %s %d %d" @@ fun task weights m n ->
       if task = "embed" then embed m n else generate weights m n
     in
     Printf.printf "%.9g" seconds;
     Array.iter (Printf.printf " %.9g") result;
     print_newline ();
     serve ()

let () = serve ()
