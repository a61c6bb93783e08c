(* Several domains count an image's grey levels into one shared histogram. *)

module Nx = Nx_array

let domains = 4
let bins = 8

(* Each domain takes every fourth row, and they all share one handle. *)
let histogram image =
  let counts = Nx.zeros Int32 [| bins |] in
  Nx.Atomic.with_ counts (fun handle ->
      let count_rows first () =
        Nx.slice ~axis:0 ~start:first ~step:domains image
        |> Nx.to_array
        |> Array.iter (fun grey ->
               ignore (Nx.Atomic.fetch_add handle (grey * bins / 256) 1l))
      in
      List.init domains (fun first -> Domain.spawn (count_rows first))
      |> List.iter Domain.join);
  counts

let () =
  let image = Nx.init Uint8 [| 256; 256 |] (fun i -> i.(0) * i.(1) / 255) in
  Nx.to_array (histogram image)
  |> Array.iteri (fun bin count ->
         let count = Int32.to_int count in
         Printf.printf "%3d %5d %s\n" (bin * 256 / bins) count
           (String.make ((count + 499) / 500) '#'))
