// Fits a small network to a curve with LibTorch, and records it in the folder that is named.

#include <torch/cuda.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>

#include <iostream>
#include <memgauge/memgauge.hpp>

int main(int count, char** arguments) try {
  const memgauge::Recording recording(count > 1 ? arguments[1] : "out");
  const torch::Device device(torch::cuda::is_available() ? "cuda:0" : "cpu");
  torch::manual_seed(0);

  torch::nn::Linear hidden(1, 256);
  torch::nn::Linear output(256, 1);
  hidden->to(device);
  output->to(device);
  torch::optim::Adam optimizer({hidden->weight, hidden->bias, output->weight, output->bias}, 0.01);

  memgauge::Stage training("train");
  for (int step = 1; step <= 200; ++step) {
    const torch::Tensor inputs = torch::randn({2048, 1}, device);
    torch::Tensor loss;
    {
      const memgauge::Stage forward("forward");
      loss = torch::mse_loss(output(hidden(inputs).relu()), inputs.sin());
    }
    {
      const memgauge::Stage backward("backward");
      loss.backward();
    }
    optimizer.step();
    optimizer.zero_grad();
    memgauge::step();
    if (step % 100 == 0) std::cout << "loss " << loss.item<float>() << "\n";
  }
  training.end();
  std::cout << "peak " << training[device.str()].peak << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
